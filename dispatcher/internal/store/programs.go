package store

import (
	"context"
	"io"
	"time"

	"github.com/lib/pq"

	"github.com/berth-dispatch/berth/cloud"
)

// Dispatchers that share a database store there the builds of berth that their nodes
// download. Any of them can then serve a program, even after the one that had it is gone.
// On SQLite the table stays empty, and the methods that write to it must not be called.

// programChunkBytes keeps each statement short, so that storing a program does not hold up containers' output.
const programChunkBytes = 1 << 20

// ProgramsOfBootingNodes returns the checksums of the programs that nodes may still have to download.
func (s *Store) ProgramsOfBootingNodes(ctx context.Context) ([]string, error) {
	requests, err := queryAll[string](ctx, s.state.reader, `
		SELECT request
		FROM launches
		WHERE id IN (SELECT launch_id FROM nodes WHERE state <> 'terminated' AND joined_at = 0)`)
	if err != nil {
		return nil, err
	}
	var checksums []string
	for _, request := range requests {
		if checksum := decodeJSON[cloud.LaunchRequest](request).Program; checksum != "" {
			checksums = append(checksums, checksum)
		}
	}
	return checksums, nil
}

// HasProgram reports whether every chunk of a program is stored.
func (s *Store) HasProgram(ctx context.Context, checksum string) (bool, error) {
	return queryOne[bool](ctx, s.output.reader,
		`SELECT COALESCE(COUNT(*) = MAX(chunks), FALSE) FROM programs WHERE sha256 = ?`, checksum)
}

// ShareProgram records that a program is in use, and stores it unless that has been done.
func (s *Store) ShareProgram(ctx context.Context, checksum string, program *io.SectionReader) error {
	err := s.output.write(ctx, func(t tx) error {
		return t.exec(`UPDATE programs SET used_at = `+databaseNow+` WHERE sha256 = ?`, checksum)
	})
	if err != nil {
		return err
	}
	stored, err := s.HasProgram(ctx, checksum)
	if stored || err != nil {
		return err
	}

	chunks := (program.Size() + programChunkBytes - 1) / programChunkBytes
	buffer := make([]byte, programChunkBytes)
	for chunk := range chunks {
		offset := chunk * programChunkBytes
		data := buffer[:min(programChunkBytes, program.Size()-offset)]
		if _, err := program.ReadAt(data, offset); err != nil {
			return err
		}
		err := s.output.write(ctx, func(t tx) error {
			return t.exec(`
				INSERT INTO programs (sha256, chunk, chunks, used_at, data)
				VALUES (?, ?, ?, `+databaseNow+`, ?)
				ON CONFLICT (sha256, chunk) DO NOTHING`,
				checksum, chunk, chunks, data)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ReadProgram writes a stored program to w. It fails with [ErrNotFound] if any chunk is missing.
func (s *Store) ReadProgram(ctx context.Context, checksum string, w io.Writer) error {
	type chunkRow struct {
		Chunks int64  `db:"chunks"`
		Data   []byte `db:"data"`
	}
	for chunk := int64(0); ; chunk++ {
		row, err := queryOne[chunkRow](ctx, s.output.reader,
			`SELECT chunks, data FROM programs WHERE sha256 = ? AND chunk = ?`, checksum, chunk)
		if err != nil {
			return err
		}
		if _, err := w.Write(row.Data); err != nil {
			return err
		}
		if chunk+1 >= row.Chunks {
			return nil
		}
	}
}

// PrunePrograms removes programs, apart from the needed ones and the maxOthers that were
// used most recently. Those others are removed too once they have not been used for maxIdle.
func (s *Store) PrunePrograms(ctx context.Context, needed []string, maxOthers int, maxIdle time.Duration) error {
	keep := append(pq.StringArray{}, needed...) // a nil array would be NULL, which matches nothing
	return s.output.write(ctx, func(t tx) error {
		return t.exec(`
			DELETE FROM programs
			WHERE sha256 <> ALL(?::TEXT[]) AND sha256 NOT IN (
				SELECT sha256
				FROM programs
				WHERE sha256 <> ALL(?::TEXT[])
				GROUP BY sha256
				HAVING MAX(used_at) > `+databaseNow+` - ?
				ORDER BY MAX(used_at) DESC
				LIMIT ?
			)`,
			keep, keep, maxIdle, maxOthers)
	})
}
