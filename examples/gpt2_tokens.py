"""The tokenizer of gpt2.c: prints the tokens of a text, or else the text of the tokens it reads."""

import sys
from pathlib import Path


def main() -> None:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise SystemExit("gpt2 needs a Python package: pip install tokenizers") from None
    path = Path(sys.argv[1], "tokenizer.json")
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # the package raises no narrower kind
        raise SystemExit(f"{path}: {error}") from None
    if hasattr(tokenizer, "compile"):  # from version 1 of the package
        tokenizer = tokenizer.compile()
    if len(sys.argv) > 2:
        print(*tokenizer.encode(sys.argv[2]).ids)
    else:
        print(tokenizer.decode([int(word) for word in sys.stdin.read().split()]))


if __name__ == "__main__":
    main()
