package proxy

import (
	"bytes"
	"encoding/hex"
	"net/url"
	"strings"
)

// net/http answers 400, before any handler, to targets such as /100% and to a Host with user info,
// yet real crawlers send both. So requests are repaired on their way in: a target is disguised, and
// restored by the handler.

// headTooLarge, disguised, stands for a request whose head was past the limit.
const headTooLarge = "head too large"

// needsDisguise reports whether net/http would refuse a target that may well be forwarded.
func needsDisguise(target []byte) bool {
	suspect := false
	for _, c := range target {
		if c <= ' ' || c == 0x7f {
			return false // it could split the request line upstream, so let it be refused
		}
		suspect = suspect || c == '%' || c == '@' || c == '\\' || c == '#'
	}
	if !suspect {
		return false
	}
	_, err := url.ParseRequestURI(string(target))
	return err != nil
}

func (s *Server) disguise(target []byte) []byte {
	return hex.AppendEncode([]byte(s.escapePrefix), target)
}

func (s *Server) restore(target string) string {
	if disguised, ok := strings.CutPrefix(target, s.escapePrefix); ok {
		if original, err := hex.DecodeString(disguised); err == nil {
			return string(original)
		}
	}
	return target
}

func withoutUserInfo(authority []byte) []byte {
	return authority[bytes.LastIndexByte(authority, '@')+1:]
}
