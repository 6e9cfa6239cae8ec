package builtin

import "testing"

func TestIdleHostsHaveNoQueue(t *testing.T) {
	queues := newHostQueues()
	first, second := queues.join("a.test", 0, 2), queues.join("a.test", 0, 2)
	stop := first.run()
	for i, step := range []func(){first.leave, second.leave, stop} {
		if got := len(queues.lines); got != 1 {
			t.Fatalf("before step %d: got %d lines, want 1", i, got)
		}
		step()
	}
	if got := len(queues.lines); got != 0 {
		t.Errorf("got %d lines, want none", got)
	}
}
