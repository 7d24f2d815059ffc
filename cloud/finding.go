package cloud

// A Finding is the result of trying one thing that nodes depend on.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	Subject string  `json:"subject"`
	Message string  `json:"message"`
	Fix     string  `json:"fix,omitzero"`
}

// A Verdict says whether a [Finding] keeps containers from running.
type Verdict string

// The verdicts.
const (
	Passed  Verdict = "ok"
	Warning Verdict = "warning" // it may be meant, or could not be proven
	Failed  Verdict = "failed"
)
