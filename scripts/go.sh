# shellcheck shell=bash
# Finds Go for the scripts that need it. Source it after common.sh.

go_env=${cache:?}/go
go_advice="install Go 1.24 or newer and put it on PATH, or install micromamba"

# Succeeds if the first go on PATH is 1.24 or newer.
has_go() {
  local version
  version=$(GOTOOLCHAIN=local go env GOVERSION 2>/dev/null) &&
    [[ $version =~ go1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 24))
}

# Prefers the Go that scripts/setup installed. It downloads nothing, and reads no settings of yours.
use_go() {
  export PATH=$go_env/bin:$PATH XDG_CONFIG_HOME=$cache/go-config
  export GOTOOLCHAIN=local GOPROXY=off GOWORK=off CGO_ENABLED=1 CC=${CC:-gcc}
  # Debug information, and optimising the glue, only cost time here.
  export GOFLAGS='-mod=mod -gcflags=all=-dwarf=false -ldflags=-w' CGO_CFLAGS=-O0
  has_go || fail "$go_advice"
  go telemetry off
}
