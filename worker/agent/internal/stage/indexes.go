package stage

import (
	"path"
	"strings"
)

// An object in S3 has the time of its upload, not that of its file. A small index would finish
// before its large data file, and the next task's tools would then take it to be out of date.
// So files go to S3 in rounds, and an index goes in a later round than its data file.

// lastRound is enough for a chain such as a.vcf, a.vcf.gz, a.vcf.gz.tbi.
const lastRound = 3

// uploadRound returns the round, from 0, in which to send a file to S3.
func (a *Area) uploadRound(name string) int {
	// These may replace the extension of the data file, as a.bai does for a.bam.
	switch path.Ext(name) {
	case ".bai", ".crai", ".csi", ".tbi", ".fai", ".gzi", ".idx", ".dict":
		return lastRound
	}

	// Any other index is known by adding an extension to the name of a file that is next to it.
	round := 0
	for round < lastRound && path.Ext(name) != "" {
		name = strings.TrimSuffix(name, path.Ext(name))
		if info, err := a.stat(name); err == nil && info.Mode().IsRegular() {
			round++
		}
	}
	return round
}
