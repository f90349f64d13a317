package merge_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/merge"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "stock")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	schema := arrow.NewSchema([]arrow.Field{
		{Name: "sku", Type: arrow.BinaryTypes.String},
		{Name: "units", Type: arrow.PrimitiveTypes.Int64},
	}, nil)
	rows := func(jsonLines string) array.RecordReader {
		return array.NewJSONReader(strings.NewReader(jsonLines), schema, array.WithChunk(1024))
	}

	table, err := merge.Create(ctx, dir, schema, []string{"sku"})
	check(err)
	_, err = table.Merge(ctx, merge.Upsert{}, rows(`{"sku": "nut", "units": 5} {"sku": "bolt", "units": 2}`))
	check(err)

	// In expressions, t is the table and s is the source.
	moves := merge.Spec{
		On: "t.sku = s.sku",
		Clauses: []merge.Clause{
			{When: merge.Matched, If: "t.units + s.units = 0", Action: merge.Delete},
			{When: merge.Matched, Action: merge.Update, Set: map[string]string{"units": "t.units + s.units"}},
			{When: merge.NotMatched, Action: merge.Insert, All: true},
		},
	}
	c, err := table.Merge(ctx, moves, rows(`{"sku": "nut", "units": 1} {"sku": "bolt", "units": -2} {"sku": "pin", "units": 9}`))
	check(err)
	fmt.Println(c.Inserted, "inserted,", c.Updated, "updated,", c.Deleted, "deleted")

	_, err = table.Merge(ctx, merge.Upsert{}, rows(`{"sku": "cog", "units": 1} {"sku": "cog", "units": 2}`))
	fmt.Println(merge.SQLState(err), err)
	check(table.Close(ctx))

	// Output:
	// 1 inserted, 1 updated, 1 deleted
	// 23505 duplicate key violates the primary key (sku): (sku)=("cog") is given to more than one row
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
