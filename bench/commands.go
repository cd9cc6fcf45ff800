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

func runCommand(ctx context.Context, dir string, env []string, line string) (output string, kibibytes int) {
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
				log.Panicf("%s: %v: %.1000s", line, err, text)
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

// timeCommands runs each long command once.
func timeCommands(ctx context.Context, dir string, env []string, lines ...string) {
	for _, line := range lines {
		started := time.Now()
		_, kibibytes := runCommand(ctx, dir, env, line)
		fmt.Printf("%6.1f s %5d MiB  %s\n", time.Since(started).Seconds(), kibibytes>>10, line)
	}
}
