package wire

// ExecPath is the route to which an agent opens a WebSocket when it gets [Order.Exec].
// The messages are those of package frame, and the dispatcher sends the first.
//
// Each session has a connection of its own, so that its output cannot delay heartbeats or reports.
const ExecPath = Path + "/exec"

// TicketHeader holds the ticket from [Order.Exec]. A follower would not pass on an Authorization header.
const TicketHeader = "Berth-Ticket"
