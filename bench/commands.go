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
	"text/tabwriter"
	"time"
)

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// timeCommands runs each long command once. The first has next to nothing to do, so it shows the memory that the others start from.
func timeCommands(ctx context.Context, dir string, env []string) {
	run := func(line string) (output string, kibibytes int) {
		command, text := exec.CommandContext(ctx, filepath.Join(dir, "console"), strings.Fields(line)...), new(strings.Builder)
		command.Env, command.Dir, command.Stdout, command.Stderr = env, dir, text, text
		ok(command.Start())
		ended := make(chan error)
		go func() { ended <- command.Wait() }()
		// The peak that the kernel reports at the end would include this process's own, from before the fork.
		for {
			select {
			case err := <-ended:
				if err != nil {
					log.Printf("%s: %v: %.300s", line, err, text)
				}
				return text.String(), kibibytes
			case <-time.After(5 * time.Millisecond):
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
				if found := peakMemory.FindSubmatch(status); found != nil {
					must(fmt.Sscan(string(found[1]), &kibibytes))
				}
			}
		}
	}
	key, _ := run("audit pubkey")
	ok(os.WriteFile(filepath.Join(dir, "key.pub"), []byte(key), 0o600))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "\ncommand\tseconds\tpeak MiB\t")
	for _, line := range []string{
		"audit export --order O1 --output one.csv", "audit export --output audit.csv", "audit export --output audit.jsonl", "audit export --output audit.xlsx",
		"audit verify --key key.pub audit.jsonl", "orders export --output orders.csv", "check",
	} {
		started := time.Now()
		_, kibibytes := run(line)
		_, _ = fmt.Fprintf(table, "%s\t%.1f\t%d\t\n", line, time.Since(started).Seconds(), kibibytes>>10)
	}
	ok(table.Flush())
}
