//go:build linux

package main

import (
	"fmt"
	"html"
	"os"
)

// A row is one proxy's result under one load.
type row struct {
	load, proxy string
	cpu         float64
	first       bool // of its load
}

// writeChart draws CPU per request as SVG bars, each load to its own scale.
func writeChart(path string, rows []row) error {
	const left, widest, line, gap = 200, 420, 18, 12
	most := map[string]float64{}
	for _, r := range rows {
		most[r.load] = max(most[r.load], r.cpu)
	}
	var bars []byte
	y := 24
	for _, r := range rows {
		colour := "#9aa4b2"
		if r.first {
			y, colour = y+gap, "#2563eb"
			bars = fmt.Appendf(bars, "<text x=\"12\" y=\"%d\" font-weight=\"bold\">%s</text>\n", y+12, html.EscapeString(r.load))
		}
		width := max(1, widest*r.cpu/most[r.load])
		bars = fmt.Appendf(bars, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/>`+
			"<text x=\"%.0f\" y=\"%[2]d\">%.0[9]f</text>\n", left-8, y+12, html.EscapeString(r.proxy), left, y+1, width, colour, left+width+6, r.cpu)
		y += line
	}
	return os.WriteFile(path, fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="%d" font-family="sans-serif" font-size="12" fill="#1f2937">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="20" font-size="14">CPU microseconds per request (less is better; each load has its own scale)</text>
%s</svg>
`, y+gap, bars), 0o644)
}
