# anerf markers out=sheet.pdf
out: markers.pdf # one page, which fits A4 and Letter; it replaces no file but the same sheet
size: 0.047      # the side of each black square, in metres; this gives 12 to a page
first: 0         # the first marker's number; a further sheet needs other numbers
