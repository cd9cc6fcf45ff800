package web

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"

	"paydesk/static"
)

// staticURL changes with the file, so a browser may keep it for good.
func staticURL(name string) string {
	content, err := fs.ReadFile(static.Files, name)
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf("/static/%s?v=%.6x", name, sha256.Sum256(content))
}

// Static serves the file named by the route's variable.
func Static(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	http.ServeFileFS(w, r, static.Files, Path(r, "file"))
}
