package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peak is the most memory that a running process has held, in KiB. The figure that the kernel reports at its
// end would include this process's own, from before the fork.
func peak(command *exec.Cmd) (kibibytes int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
	if found := peakMemory.FindSubmatch(status); found != nil {
		must(fmt.Sscan(string(found[1]), &kibibytes))
	}
	return kibibytes
}

func (b bench) runCommand(ctx context.Context, line string) (output string, kibibytes int) {
	command, text := exec.CommandContext(ctx, filepath.Join(b.dir, "console"), strings.Fields(line)...), new(strings.Builder)
	command.Env, command.Dir, command.Stdout, command.Stderr = b.settings, b.dir, text, text
	ok(command.Start())
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case err := <-ended:
			if err != nil {
				log.Panicf("%s: %v: %.1000s", line, err, text)
			}
			return text.String(), kibibytes
		case <-time.After(5 * time.Millisecond):
			kibibytes = max(kibibytes, peak(command))
		}
	}
}

// timeCommands runs each once.
func (b bench) timeCommands(ctx context.Context, lines ...string) {
	for _, line := range lines {
		started := time.Now()
		_, kibibytes := b.runCommand(ctx, line)
		fmt.Printf("%6.1f s %5d MiB  %s\n", time.Since(started).Seconds(), kibibytes>>10, line)
	}
}

func (b bench) commands(ctx context.Context) {
	key, _ := b.runCommand(ctx, "audit pubkey")
	ok(os.WriteFile(filepath.Join(b.dir, "key.pub"), []byte(key), 0o600))
	fmt.Println()
	// The first has next to nothing to do, so it shows the memory that the others start from.
	b.timeCommands(ctx, "migrate", "apikey list", "audit export --output audit.csv", "audit export --output audit.jsonl", "audit verify --key key.pub audit.jsonl",
		"audit export --output audit.xlsx --from "+time.Now().AddDate(0, 0, -90).Format(time.DateOnly), "orders export --output orders.csv", "check")
}
