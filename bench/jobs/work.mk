all: a b
a b:
	@echo $(patsubst %,%.o,$@) $(sort c b a)
