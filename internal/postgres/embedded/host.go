package embedded

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

const oldestMajor = 15

var downloads = map[string]embeddedpostgres.PostgresVersion{
	"15": embeddedpostgres.V15, "16": embeddedpostgres.V16, "17": embeddedpostgres.V17, "18": embeddedpostgres.V18,
}

var majorVersion = regexp.MustCompile(`\) (\d+)\.`)

// withBinaries prefers an installed PostgreSQL to the library's download. Existing data fixes the major version.
func withBinaries(ctx context.Context, config embeddedpostgres.Config, data string) embeddedpostgres.Config {
	saved, _ := os.ReadFile(filepath.Join(data, "PG_VERSION"))
	wanted := strings.TrimSpace(string(saved))

	candidates, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	slices.Reverse(candidates)
	if onPath, err := exec.LookPath("postgres"); err == nil {
		candidates = slices.Insert(candidates, 0, onPath)
	}
	for _, candidate := range candidates {
		program, err := filepath.EvalSymlinks(candidate)
		if err != nil {
			continue
		}
		banner, _ := exec.CommandContext(ctx, program, "--version").Output()
		found := majorVersion.FindStringSubmatch(string(banner))
		if found == nil || (wanted != "" && found[1] != wanted) {
			continue
		}
		if major, _ := strconv.Atoi(found[1]); major >= oldestMajor {
			return config.Version(embeddedpostgres.PostgresVersion(found[1] + ".0.0")).
				Provider(embeddedpostgres.LocalProvider(filepath.Dir(filepath.Dir(program))))
		}
	}
	if version, ok := downloads[wanted]; ok {
		return config.Version(version)
	}
	return config.Version(embeddedpostgres.V17)
}

// findSupervisor looks for the program that stops PostgreSQL when we die. Given "", the library downloads it.
func findSupervisor(ctx context.Context) string {
	const program = "embedded-postgres"
	if path := os.Getenv("EP_SUPERVISOR"); path != "" {
		return path
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), program)); err == nil {
			return path
		}
	}
	build := exec.CommandContext(ctx, "go", "tool", "-n", program)
	if _, source, _, ok := runtime.Caller(0); ok && filepath.IsAbs(source) {
		build.Dir = filepath.Dir(source)
	}
	path, _ := build.Output()
	return strings.TrimSpace(string(path))
}

// PrepareFolder creates a data folder. As root, it lets PostgreSQL's account pass through it, but not list it.
func PrepareFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return fmt.Errorf("create the data folder: %w", err)
	}
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	return os.Chmod(dir, info.Mode()|0o011)
}

// unprivileged picks the account that PostgreSQL runs as when we are root, and checks that it can reach dir.
func unprivileged(dir string) (embeddedpostgres.User, error) {
	account, err := user.Lookup("postgres")
	if err != nil {
		account, err = user.Lookup("nobody")
	}
	if err != nil {
		return embeddedpostgres.User{}, fmt.Errorf("PostgreSQL cannot run as root, and there is no postgres or nobody account: %w", err)
	}
	for folder := dir; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if info, err := os.Stat(folder); err == nil && info.Mode()&0o001 == 0 {
			return embeddedpostgres.User{}, fmt.Errorf(
				"PostgreSQL runs as %s, who cannot enter %s: set CONSOLE_DATA_DIR to a folder outside it", account.Username, folder)
		}
	}
	var identity embeddedpostgres.User
	_, err = fmt.Sscan(account.Uid+" "+account.Gid, &identity.UID, &identity.GID)
	return identity, err
}
