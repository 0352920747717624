// Checks an export with Go's own note and tlog packages: main EXPORT KEY EARLIER_CHECKPOINT.
package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type export string

func (export) Height() int                     { return 8 }
func (export) SaveTiles([]tlog.Tile, [][]byte) {}

// Go's paths carry the tile height, and those of C2SP do not.
func (e export) read(tile tlog.Tile, prefix, folder string) []byte {
	return must(os.ReadFile(filepath.Join(string(e), folder, strings.TrimPrefix(tile.Path(), prefix))))
}

func (e export) ReadTiles(tiles []tlog.Tile) (data [][]byte, err error) {
	for _, tile := range tiles {
		data = append(data, e.read(tile, "tile/8/", "tile"))
	}
	return data, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func open(path string, key note.Verifier) tlog.Tree {
	lines := strings.Split(must(note.Open(must(os.ReadFile(path)), note.VerifierList(key))).Text, "\n")
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

func main() {
	tiles, key := export(os.Args[1]), must(note.NewVerifier(os.Args[2]))
	tree, earlier := open(filepath.Join(os.Args[1], "checkpoint"), key), open(os.Args[3], key)
	hashes := tlog.TileHashReader(tree, tiles)

	var index int64
	for index < tree.N {
		tile := tlog.Tile{H: 8, L: -1, N: index / 256, W: 256}
		if tree.N-index < 256 {
			tile.W = int(tree.N - index)
		}
		for bundle := tiles.read(tile, "tile/8/data/", "tile/entries"); len(bundle) > 0; index++ {
			end := 2 + int(binary.BigEndian.Uint16(bundle))
			proof := must(tlog.ProveRecord(tree.N, index, hashes))
			must(0, tlog.CheckRecord(proof, tree.N, tree.Hash, index, tlog.RecordHash(bundle[2:end])))
			bundle = bundle[end:]
		}
	}
	proof := must(tlog.ProveTree(tree.N, earlier.N, hashes))
	must(0, tlog.CheckTree(proof, tree.N, tree.Hash, earlier.N, earlier.Hash))
	fmt.Printf("%d entries included; consistent with %d\n", index, earlier.N)
}
