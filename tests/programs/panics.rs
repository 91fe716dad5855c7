// Panics that unwind through destructors, trait objects and a thread.
use std::{collections::BTreeMap, fmt::Debug, panic, thread};

struct Noisy(usize);

impl Drop for Noisy {
    fn drop(&mut self) {
        println!("drop {}", self.0);
    }
}

#[inline(never)]
fn pick(values: &[u32], index: usize) -> u32 {
    let _guard = Noisy(index);
    values[index]
}

fn main() {
    panic::set_hook(Box::new(|info| println!("panic on line {}", info.location().unwrap().line())));
    let far = std::env::args().count() + 4;
    for index in [1, far] {
        println!("{:?}", panic::catch_unwind(|| pick(&[5, 6, 7], index)).ok());
    }
    println!("{}", thread::spawn(move || pick(&[], far)).join().is_err());
    let words: BTreeMap<_, _> = "one two three".split(' ').map(|word| (word, word.len())).collect();
    let things: [&dyn Debug; 3] = [&words, &1.5, &'x'];
    println!("{:?}", things);
    pick(&[], far);
}
