package scenario

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	"paydesk/internal/rig"
)

const descriptionFile = "../handlers/api/openapi.json"

// description is the document with every object closed, so that a field which it lacks fails the test that sees it.
var description = sync.OnceValues(func() (*openapi3.T, routers.Router) {
	document := must(openapi3.NewLoader().LoadFromFile(descriptionFile))
	var seal func(*openapi3.Schema)
	seal = func(schema *openapi3.Schema) {
		if len(schema.Properties) > 0 {
			schema.AdditionalProperties.Has = new(false)
		}
		for _, property := range schema.Properties {
			seal(property.Value)
		}
	}
	for _, schema := range document.Components.Schemas {
		seal(schema.Value)
	}
	return document, must(gorillamux.NewRouter(document))
})

// checkAgainstOpenAPI sees every API reply of every test, and the request of each that succeeded.
func (w *world) checkAgainstOpenAPI(method, path, body string, reply rig.Reply) {
	_, router := description()
	request := httptest.NewRequestWithContext(w.ctx, method, path, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	route, params, err := router.FindRoute(request)
	if err != nil {
		if reply.Status < http.StatusMultipleChoices {
			w.t.Errorf("%s %s is not described", method, path)
		}
		return
	}
	options := &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	input := &openapi3filter.RequestValidationInput{Request: request, PathParams: params, Route: route, Options: options}
	if reply.Status < http.StatusMultipleChoices {
		err = openapi3filter.ValidateRequest(w.ctx, input)
	}
	if err == nil {
		err = openapi3filter.ValidateResponse(w.ctx, &openapi3filter.ResponseValidationInput{
			RequestValidationInput: input, Status: reply.Status, Header: reply.Header, Body: io.NopCloser(strings.NewReader(reply.Body)), Options: options,
		})
	}
	if err != nil {
		w.t.Errorf("%s %s departs from the OpenAPI document: %.600v", method, path, err)
	}
}

func (w *world) fitsSchema(name, body string) {
	w.t.Helper()
	document, _ := description()
	var value any
	w.ok(json.Unmarshal([]byte(body), &value))
	w.ok(document.Components.Schemas[name].Value.VisitJSON(value))
}

func TestOpenAPIIsServedValidAndComplete(t *testing.T) {
	w := newWorld(t)
	served := must(rig.Do(w.ctx, nil, http.MethodGet, w.URL+"/api/v1/openapi.json", ""))
	equal(w, "served without a key", served.Body, string(must(os.ReadFile(descriptionFile))))
	document := must(openapi3.NewLoader().LoadFromData([]byte(served.Body)))
	w.ok(document.Validate(w.ctx))

	var described []string
	for path, item := range document.Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+path)
		}
	}
	mounted := slices.DeleteFunc(w.routes(), func(route string) bool {
		return !strings.Contains(route, " /api/") && !strings.HasSuffix(route, ".json")
	})
	slices.Sort(described)
	slices.Sort(mounted)
	equal(w, "routes", strings.Join(described, "\n"), strings.Join(mounted, "\n"))
}
