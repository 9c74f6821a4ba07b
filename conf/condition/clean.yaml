name: clean
