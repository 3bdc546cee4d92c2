package loop

// stopUnneededRuns stops what still runs for a bisection that has ended.
func (s *session) stopUnneededRuns() {
	if s.loop.config.Planner.Bisect == nil {
		return
	}
	for _, task := range s.planner.CancelBisectionRuns() {
		s.tasks.Stop(task.ID)
		s.writer.Hurry()
	}
}

// showBisection passes on the state of the bisection. All changes must have been stored.
func (s *session) showBisection() {
	if s.loop.config.OnBisection == nil {
		return
	}
	if state := s.planner.Bisection(); state != nil {
		s.loop.config.OnBisection(state)
	}
}
