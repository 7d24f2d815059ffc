package store

import (
	"context"
	"fmt"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// piecesPerRead bounds the memory of one reader.
const piecesPerRead = 64

// AppendOutput stores what is new in a chunk, and drops all but the last keep
// bytes of the attempt. An empty chunk marks the end of what its node has lost.
func (s *Store) AppendOutput(ctx context.Context, a wire.Attempt, chunk wire.Chunk, keep container.Bytes) error {
	const ofAttempt = ` WHERE container_id = ? AND attempt = ?`
	err := s.output.write(ctx, func(t tx) error {
		stored, err := queryOne[int64](ctx, t, `SELECT COALESCE(MAX(ends_at), 0) FROM output`+ofAttempt, a.Container, a.Number)
		if err != nil || chunk.End() <= stored {
			return err
		}
		err = t.exec(`INSERT INTO output (container_id, attempt, ends_at, data) VALUES (?, ?, ?, ?)`,
			a.Container, a.Number, chunk.End(), notNull(chunk.Data[max(0, stored-chunk.Offset):]))
		floor := chunk.End() - int64(keep)
		if err != nil || floor <= 0 {
			return err
		}
		if err := t.exec(`DELETE FROM output`+ofAttempt+` AND ends_at <= ?`, a.Container, a.Number, floor); err != nil {
			return err
		}
		return t.exec(`UPDATE output SET data = SUBSTR(data, CAST(? - ends_at + LENGTH(data) + 1 AS INTEGER))`+ofAttempt+
			` AND ends_at <= ? AND ends_at - LENGTH(data) < ?`, floor, a.Container, a.Number, floor+wire.MaxChunk, floor)
	})
	if err != nil {
		return fmt.Errorf("storing output: %w", err)
	}
	s.Announce()
	return nil
}

// Output returns some of what a container wrote after an offset of one
// attempt, going on into later attempts. It returns nothing at the end.
func (s *Store) Output(ctx context.Context, from wire.Attempt, offset int64) ([]api.Output, error) {
	rows, err := queryAll[struct {
		Attempt int
		End     int64 `db:"ends_at"`
		Data    []byte
	}](ctx, s.output.reader, `SELECT attempt, ends_at, data FROM output
		WHERE (container_id, attempt, ends_at) > (?, ?, ?) AND container_id <= ? ORDER BY container_id, attempt, ends_at LIMIT ?`,
		from.Container, from.Number, offset, from.Container, piecesPerRead)
	pieces := make([]api.Output, len(rows))
	for i, row := range rows {
		if row.Attempt == from.Number {
			row.Data = row.Data[max(0, int64(len(row.Data))-(row.End-offset)):]
		}
		pieces[i] = api.Output{Attempt: row.Attempt, Offset: row.End - int64(len(row.Data)), Data: row.Data}
	}
	return pieces, err
}

// KeepRecord stores the record of an attempt, in the place of any earlier one's.
func (s *Store) KeepRecord(ctx context.Context, a wire.Attempt, record *wire.Record) error {
	err := s.output.write(ctx, func(t tx) error {
		return t.exec(`INSERT INTO records (container_id, attempt, record) VALUES (?, ?, ?) ON CONFLICT (container_id)
			DO UPDATE SET attempt = excluded.attempt, record = excluded.record WHERE records.attempt < excluded.attempt`,
			a.Container, a.Number, asJSON[*wire.Record]{record})
	})
	if err != nil {
		return fmt.Errorf("storing a record: %w", err)
	}
	return nil
}
