package machines

// Session is the service's link to one run of a remote worker's process. It is not stored, so
// after a restart of the service each worker is asked to repeat its handshake.
type Session struct {
	// id is chosen by the worker at its start. It is empty until a handshake with this service.
	id string
	// sequence is the number of the worker's latest poll, or zero before the first.
	sequence int64
	// connected is set from the start of a poll until a poll is cut off, or the worker has to
	// repeat its handshake. It stays set between two polls. Only a connected worker gets tasks.
	connected bool
	// wakeups belongs to the latest poll, which waits on it.
	wakeups chan struct{}
}

// ID returns the worker session's ID, or "" if the worker has not made a handshake with this service.
func (s *Session) ID() string { return s.id }

// LastSequence returns the number of the latest poll, or zero if there has been none.
func (s *Session) LastSequence() int64 { return s.sequence }

// BeginPoll makes a poll the latest. It wakes an earlier poll that is still held, which the
// worker must have given up. It returns the channel on which Wake signals, and whether the
// worker was connected before.
func (s *Session) BeginPoll(sequence int64) (wakeups <-chan struct{}, wasConnected bool) {
	s.Wake()
	wasConnected = s.connected
	s.sequence = sequence
	s.connected = true
	s.wakeups = make(chan struct{}, 1)
	return s.wakeups, wasConnected
}

// IsLatestPoll reports whether no poll has begun since the one that got this channel.
func (s *Session) IsLatestPoll(wakeups <-chan struct{}) bool { return s.wakeups == wakeups }

// Disconnect stops new tasks from going to the worker until it polls again.
func (s *Session) Disconnect() { s.connected = false }

// Wake makes the waiting poll, if there is one, check again for instructions to send to the worker.
func (s *Session) Wake() {
	select {
	case s.wakeups <- struct{}{}:
	default:
	}
}
