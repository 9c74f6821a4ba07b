import sys

from vinn_cli.main import program

if __name__ == "__main__":
    sys.exit(program())
