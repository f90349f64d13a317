package servers

import (
	"context"
	"fmt"
	"path/filepath"
)

// Registry is an Apicurio Registry that keeps its schemas in memory.
type Registry struct {
	*Process
	// URL is Apicurio's own API, and ConfluentURL the one that imitates Confluent's.
	URL, ConfluentURL string
}

// Registry starts a schema registry with no schemas.
func (g *Group) Registry(ctx context.Context) (*Registry, error) {
	home, dir, err := g.prepare("apicurio")
	if err != nil {
		return nil, err
	}
	jars, _ := filepath.Glob(home + "/server/*-runner.jar")
	if len(jars) != 1 {
		return nil, fmt.Errorf("%s/server holds %d runner jars, not one", home, len(jars))
	}
	addr := FreeAddr()
	r := &Registry{URL: "http://" + addr + "/apis/registry/v2", ConfluentURL: "http://" + addr + "/apis/ccompat/v6"}
	r.Process = newProcess(dir, java(384, "-Dquarkus.http.host="+loopback, "-Dquarkus.http.port="+Port(addr),
		"-Dquarkus.log.level=WARN", "-Dregistry.enable.sentry=false", "-Dquarkus.jaeger.enabled=false", "-jar", jars[0])...)
	return r, g.serve(ctx, r.Process, answers(r.ConfluentURL+"/subjects"))
}
