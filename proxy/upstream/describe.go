package upstream

// Describe makes an Error a policy.OriginError, so that a middleware can pass it on as what it is.
func (e *Error) Describe() (errorType, remedy string, forbidden bool) {
	return e.Type, e.Remedy, e.Type == Forbidden
}
