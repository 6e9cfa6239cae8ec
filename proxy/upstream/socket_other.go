//go:build !unix

package upstream

import "time"

type readAttempt = struct{ deadline time.Time }

// readNow reads what has already arrived. Sockets here have no read that never waits, so this one
// waits very briefly.
func (s *socket) readNow(p []byte) (int, error) {
	s.attempt.deadline = time.Now().Add(200 * time.Microsecond)
	if err := s.SetReadDeadline(s.attempt.deadline); err != nil {
		return 0, err
	}
	defer s.SetReadDeadline(time.Time{})
	return s.Conn.Read(p)
}
