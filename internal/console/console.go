// Package console shares a terminal with a child process.
package console

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/term"
)

const refreshInterval = 200 * time.Millisecond

// Printable replaces the characters with which text from outside could command a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}

// IsTerminal reports whether f is a terminal that can redraw a line.
func IsTerminal(f *os.File) bool {
	return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// ShowStatus keeps text on the last row of f, if that is a terminal, until hide is called. The rows
// above scroll by themselves, so a child can go on writing to them directly.
func ShowStatus(f *os.File, text func() string) (hide func()) {
	if !IsTerminal(f) {
		return func() {}
	}
	done, suspended := make(chan struct{}), make(chan os.Signal, 1)
	notifySuspend(suspended)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		line := statusLine{terminal: f}
		for tick := time.Tick(refreshInterval); ; {
			select {
			case <-tick:
				line.draw(text())
			case <-suspended:
				line.erase()
				suspend()
			case <-done:
				line.erase()
				return
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
		signal.Stop(suspended)
	}
}

const (
	saveCursor, restoreCursor = "\x1b7", "\x1b8"
	// makeRoom scrolls only if the cursor is on the last row, and keeps its column.
	makeRoom = "\x1bD\x1b[A"
)

type statusLine struct {
	terminal *os.File
	rows     int // of the terminal when the line was drawn; 0 if it is not showing
	shown    string
}

func (l *statusLine) draw(text string) {
	columns, rows, err := term.GetSize(int(l.terminal.Fd()))
	if err != nil || rows < 3 || !inForeground() || rows == l.rows && text == l.shown {
		return
	}
	var room string
	if rows != l.rows {
		room = "\x1b[J" + makeRoom
	}
	l.rows, l.shown = rows, text
	// One write, so that none of the child's comes between its parts.
	fmt.Fprintf(l.terminal, "%s%s\x1b[1;%dr\x1b[%d;1H\x1b[0m\x1b[2K\x1b[7m%.*s%s", room, saveCursor, rows-1, rows, columns-1, text, restoreCursor)
}

func (l *statusLine) erase() {
	if l.rows > 0 {
		fmt.Fprintf(l.terminal, "%s\x1b[r\x1b[%d;1H\x1b[2K%s", saveCursor, l.rows, restoreCursor)
		l.rows = 0
	}
}
