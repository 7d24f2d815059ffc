package container

// NodesSilent is the code of a stall in which most nodes have fallen silent together. No container has it as its reason.
const NodesSilent ReasonCode = "nodes_silent"

var fixes = map[ReasonCode]string{
	Held:            "let it go with berth release",
	Dependency:      "supply what it waits for, or override that with berth release",
	Starting:        "wait while bytes move; if none do, check the node's container engine and its way to the registry",
	Launching:       "wait for the cloud's answer; if none comes, see berth decisions, and berth cloud check",
	NodeBooting:     "wait for the node; pool.min_idle keeps some ready",
	RateLimited:     "raise the limit that the message names",
	CloudThrottled:  "lower cloud.rate_limits to what the account allows, or ask the cloud for more",
	CloudQuota:      "raise the quota that the message names; if it is one of vCPUs, types of another family would serve too",
	CloudCapacity:   "add other types to instance_types, or other subnets",
	CloudError:      "see what the cloud answers: berth decisions, and berth cloud check",
	BootFailing:     "read a node's log, and check that nodes can reach advertise_url: berth cloud check",
	MaxNodes:        "wait for a slot, or raise pool.max_nodes",
	MaxCPUs:         "wait for a slot, or raise pool.max_cpus",
	MaxCost:         "wait for a slot, or raise pool.max_cost_per_hour",
	OwnerLimit:      "wait for the owner's other work, or raise its max_cpus",
	Reserved:        "wait for the larger container to start, or raise the limit that keeps the pool from growing",
	PreviousAttempt: "find out why the instance does not end: berth decisions",
	Unsatisfiable:   "change the settings as the message says, or cancel it",
	DispatcherDown:  "start a dispatcher with berth serve",
	Quarantined:     "cancel it, and submit it again",
	NodesSilent:     "check that nodes can reach advertise_url, and any proxy or firewall on the way",
}

// Fix says what ends a wait for this reason. It is empty for a code that this version does not know.
func (code ReasonCode) Fix() string { return fixes[code] }
