# Writes <symbol>.c, which defines `symbol` as the text of `file`.
file(READ ${file} text HEX)
string(REGEX REPLACE ".." "\\\\x\\0" text "${text}")
string(REPLACE "\\x0a" "\\n\"\n\"" text "${text}")
file(WRITE ${symbol}.c "const char ${symbol}[] =\n\"${text}\";\n")
