package links

import "github.com/spidergate/spidergate/internal/urls"

// Base returns the URL that the scanned page's hrefs are relative to.
func (p *Page) Base() urls.URL { return p.base }
