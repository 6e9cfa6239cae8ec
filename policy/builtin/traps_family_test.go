package builtin

import (
	"strconv"
	"testing"

	"github.com/spidergate/spidergate/policy"
)

func TestFamiliesAreBounded(t *testing.T) {
	const want = maxFamilyMembers / (familyOverhead + 1)
	f := newFamilies()
	for i := range 2 * want {
		f.admit(strconv.Itoa(i), new(policy.Request), 1)
	}
	if got := f.members.Len(); got != want {
		t.Errorf("got %d families, want %d", got, want)
	}
}
