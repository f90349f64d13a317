package sql

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/expr"
	"github.com/silt/silt/internal/sql/rows"
	"github.com/silt/silt/internal/sql/syntax"
)

func (x *execution) selectRows(ctx context.Context, q *syntax.Query) error {
	r, err := x.query(ctx, q, nil)
	if err != nil {
		return err
	}
	if !x.explain {
		return x.out.Rows(ctx, r)
	}
	if x.analyze {
		var count int64
		err := rows.Each(ctx, r, func(rec arrow.RecordBatch) error {
			count += rec.NumRows()
			return nil
		})
		if err != nil {
			return err
		}
		r = r.then(r.Source, "Result: %d rows in %.1f ms", count, time.Since(x.now).Seconds()*1000)
	}
	return x.showPlan(ctx, r)
}

func (x *execution) showPlan(ctx context.Context, r relation) error {
	var lines [][]any
	for _, step := range r.steps {
		for line := range strings.SplitSeq(step(), "\n") {
			lines = append(lines, []any{line})
		}
	}
	return x.report(ctx, []string{"plan"}, lines)
}

// query plans a query. Nothing is read until its relation is scanned.
func (x *execution) query(ctx context.Context, q *syntax.Query, hints *arrow.Schema) (relation, error) {
	st := q.Select
	if st == nil {
		st = &syntax.Select{Items: []syntax.Item{{Star: true}}, From: &syntax.Source{Query: q.Nested, Values: q.Values}}
	}
	o, err := x.from(ctx, st.From, unchanged(hints, st.Items))
	if err != nil {
		return relation{}, err
	}
	s, err := x.bindSelect(o.scope, st, q.OrderBy)
	if err != nil {
		return relation{}, err
	}
	r, err := x.read(ctx, o, s.columns(), s.where)
	if err != nil {
		return relation{}, err
	}
	r.ofFile = r.ofFile && len(st.Items) == 1 && st.Items[0].Star
	r.oneShot = r.oneShot || slices.ContainsFunc(append(slices.Clip(s.values), s.where, s.having), expr.Volatile)
	if r, err = s.project(r); err != nil {
		return relation{}, err
	}
	if st.Distinct {
		r = r.then(rows.Distinct(r.Source), "Distinct")
	}
	if r, err = x.arrange(r, s.order, q); err != nil {
		return relation{}, err
	}
	r.Source = rows.Rename(r.Source, s.names)
	return r, nil
}

// unchanged drops the hints for columns that the items compute on, such as a date
// that a file has in a form of its own. Any value can be read as text, so those stay.
func unchanged(hints *arrow.Schema, items []syntax.Item) *arrow.Schema {
	if hints == nil {
		return nil
	}
	fields := hints.Fields()
	for _, item := range items {
		if _, bare := item.Value.Tree.(expr.Column); bare {
			continue
		}
		for _, c := range expr.Columns(item.Value.Tree) {
			fields = slices.DeleteFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, c.Name) && f.Type.ID() != arrow.STRING })
		}
	}
	return arrow.NewSchema(fields, nil)
}

// project groups r if the selection does, and computes its values.
func (s *selection) project(r relation) (_ relation, err error) {
	values := s.values
	if s.grouped() {
		if r, values, err = s.group(r); err != nil {
			return r, err
		}
	}
	programs, err := scope{schema: r.Schema()}.compileAll(values)
	if err != nil {
		return r, err
	}
	r.Source = rows.Project(r.Source, numbered("", len(values)), programs)
	return r, nil
}

// group returns the groups that pass HAVING, and s.values in terms of their columns.
func (s *selection) group(r relation) (_ relation, values []expr.Expr, err error) {
	g := grouper{input: scope{schema: r.Schema()}}
	for _, e := range s.groupBy {
		g.names = append(g.names, e.String())
	}
	by, err := g.input.compileAll(s.groupBy)
	if err != nil {
		return r, nil, err
	}
	for _, e := range s.values {
		values = append(values, expr.Replace(e, g.substitute))
	}
	having := expr.Replace(s.having, g.substitute)
	if g.err != nil {
		return r, nil, g.err
	}
	groups, err := rows.Group(r.Source, numbered("", len(g.names)), by, g.aggregates)
	if err != nil {
		return r, nil, err
	}
	step := "Aggregate: " + cmp.Or(strings.Join(g.names[len(by):], ", "), "nothing")
	if len(by) > 0 {
		step += ", by " + strings.Join(g.names[:len(by)], ", ")
	}
	r = r.then(groups, "%s", step)
	if r.oneShot = true; having == nil {
		return r, values, nil
	}
	condition, err := expr.Condition(having, scope{schema: groups.Schema()}.resolve)
	if err != nil {
		return r, nil, err
	}
	return r.then(rows.Filter(groups, condition), "Filter: %s", s.having), values, nil
}

// A grouper collects the columns of the groups: their keys, then their aggregates.
type grouper struct {
	input      scope
	names      []string // the text of each
	aggregates []rows.Aggregate
	err        error
}

// substitute returns the column of the groups that holds e, or nil.
func (g *grouper) substitute(e expr.Expr) expr.Expr {
	at := slices.Index(g.names, e.String())
	if c, isColumn := e.(expr.Column); at < 0 && isColumn {
		g.err = cmp.Or(g.err, expr.Errorf(expr.Grouping, "column %s must be in GROUP BY or inside an aggregate", c))
	}
	if at < 0 && expr.IsAggregate(e) {
		at, g.names, g.err = len(g.names), append(g.names, e.String()), cmp.Or(g.err, g.add(e.(expr.Call)))
	}
	if at < 0 {
		return nil
	}
	return expr.Column{Name: fmt.Sprint(at + 1)}
}

func (g *grouper) add(call expr.Call) error {
	if call.Star && call.Name == "count" {
		call.Args = []expr.Expr{expr.Literal{Value: true}}
	}
	if len(call.Args) != 1 {
		return expr.Errorf(expr.UndefinedFunction, "the aggregate %s takes one argument", call.Name)
	}
	argument, err := expr.Compile(call.Args[0], g.input.resolve)
	g.aggregates = append(g.aggregates, rows.Aggregate{Name: call.Name, Argument: argument, Distinct: call.Distinct})
	return err
}

// arrange applies ORDER BY, OFFSET and LIMIT.
func (x *execution) arrange(r relation, order ordering, q *syntax.Query) (relation, error) {
	offset, err := x.rowCount("OFFSET", q.Offset.Tree, 0)
	if err != nil {
		return r, err
	}
	limit, err := x.rowCount("LIMIT", q.Limit.Tree, math.MaxInt64)
	if err != nil {
		return r, err
	}
	if len(order.keys) > 0 {
		sorted, err := rows.NewSort(r.Source, order.keys, offset+min(limit, math.MaxInt64-offset), x.options.Merge)
		if err != nil {
			return r, err
		}
		r.Source, r.oneShot, r.steps = sorted, true, append(r.steps, func() string {
			if sorted.Spilled > 0 {
				return fmt.Sprintf("Sort: %s; spilled %d runs", strings.Join(order.texts, ", "), sorted.Spilled)
			}
			return "Sort: " + strings.Join(order.texts, ", ")
		})
	}
	if offset > 0 {
		r = r.then(rows.Limit(r.Source, offset, math.MaxInt64), "Skip: %d rows", offset)
	}
	if limit < math.MaxInt64 {
		r = r.then(rows.Limit(r.Source, 0, limit), "Limit: %d rows", limit)
	}
	return r, nil
}

func (x *execution) rowCount(clause string, e expr.Expr, unset int64) (int64, error) {
	if e == nil {
		return unset, nil
	}
	switch n, ok, err := x.integerOf(e); {
	case err != nil || !ok:
		return unset, err
	case n < 0:
		return 0, expr.Errorf(expr.InvalidParameter, "%s must not be negative", clause)
	default:
		return n, nil
	}
}
