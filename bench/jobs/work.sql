create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < @rows)
insert into t select i * 7919 % 1000, printf('%x', i * 31) from n;
create index by_b on t(b);
select a, count(*), max(b) from t where b like '%a%' group by a order by 2 desc, 1 limit 5;
