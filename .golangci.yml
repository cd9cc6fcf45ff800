version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, forbidigo, gocritic, misspell, nilerr, nolintlint, revive, rowserrcheck, unconvert, unparam]
  settings:
    staticcheck:
      # order.Amount.String() says more than order.String().
      checks: [all, -QF1008]
    forbidigo:
      forbid:
        - pattern: \.Prepare(Context)?$
          msg: after a timeout, pgdriver's prepared statements can return the rows of an earlier call
  exclusions:
    rules:
      - path: _test\.go
        linters: [forbidigo]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [paydesk]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
