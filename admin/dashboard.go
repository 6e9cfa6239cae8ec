package admin

import (
	"embed"
	"path"

	"github.com/go-chi/chi/v5"
)

//go:embed dashboard
var dashboard embed.FS

// routeDashboard serves the dashboard's files. They hold no data, so they need no token.
func routeDashboard(mux *chi.Mux) {
	// Not package mime, which asks the system, and on Windows may call a script plain text.
	contentTypes := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	files, _ := dashboard.ReadDir("dashboard") // what is embedded can be read
	for _, file := range files {
		name := "dashboard/" + file.Name()
		content, _ := dashboard.ReadFile(name)
		if file.Name() == "index.html" {
			name = ""
		}
		mux.Get("/"+name, constant(contentTypes[path.Ext(file.Name())]+"; charset=utf-8", content))
	}
}
