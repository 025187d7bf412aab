# The arguments arrive on standard input as one JSON object. Whatever is printed is the result.
sed 's/^{"text":"//; s/"}$//; s/\\[nt]/ /g' | wc -w
