package store

import (
	"fmt"
	"path/filepath"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

func testOutput(db *testDB) {
	const keepBytes = 8
	first := wire.Attempt{Container: 1, Number: 1}
	second := wire.Attempt{Container: 1, Number: 2}
	write := func(attempt wire.Attempt, offset int64, data string) {
		db.must(db.AppendOutput(db.Context(), attempt, wire.Chunk{Offset: offset, Data: []byte(data)}, keepBytes))
	}
	// read gives each piece as "attempt@offset:data".
	read := func(offset int64) (texts []string) {
		pieces, err := db.Output(db.Context(), first, offset)
		db.must(err)
		for _, piece := range pieces {
			texts = append(texts, fmt.Sprintf("%d@%d:%s", piece.Attempt, piece.Offset, piece.Data))
		}
		return texts
	}
	write(wire.Attempt{Container: 2, Number: 1}, 0, "other")

	// Bytes that are sent twice are stored once, and need not be text.
	write(first, 0, "a\x00\xff")
	write(first, 0, "a")
	write(first, 1, "\x00\xffde")
	expectEqual(db.T, read(0), []string{"1@0:a\x00\xff", "1@3:de"})
	expectEqual(db.T, read(4), []string{"1@4:e"})

	// Each attempt keeps only its last bytes.
	write(first, 5, "fghijkl")
	write(second, 20, "0123456789")
	expectEqual(db.T, read(0), []string{"1@4:e", "1@5:fghijkl", "2@22:23456789"})

	// A chunk with no data says that the node has lost everything up to its offset.
	db.must(db.AppendOutput(db.Context(), second, wire.Chunk{Offset: 33}, keepBytes))
	want := []string{"1@4:e", "1@5:fghijkl", "2@25:56789", "2@33:"}
	expectEqual(db.T, read(0), want)

	// All of it survives a backup, including the empty piece. A restore keeps output only for known attempts.
	changes := submission(1, 1, 1, "ann", nil)
	complete := model.Status{State: container.Complete, Class: 1, Attempts: 2}
	changes.Transitions = []model.Transition{{First: 1, Last: 1, Status: complete}}
	db.commit(changes)
	db.moveToRestoredBackup()
	expectEqual(db.T, read(0), want)
}

// moveToRestoredBackup backs up the database, restores that into a new one, and goes on with the new one.
func (db *testDB) moveToRestoredBackup() {
	file := filepath.Join(db.dir, "backup")
	db.must(Backup(db.Context(), db.url, db.dir, file, BackupExtras{}))

	db.url = db.newDatabase(db.T)
	db.dir = db.TempDir()
	const takeOver = false
	_, err := Restore(db.Context(), db.url, db.dir, file, takeOver, epoch)
	db.must(err)
	db.openAndLead()
}
