package expr

import "github.com/apache/arrow-go/v18/arrow"

// A Resolver gives the position and type of a column among those passed to Eval.
type Resolver = func(Column) (index int, t arrow.DataType, err error)

// A Program evaluates an expression. It is safe for concurrent use.
type Program struct{ t arrow.DataType }

var errNotYet = Errorf(Unsupported, "expressions cannot be evaluated yet")

// Compile checks e's types and returns its program.
func Compile(e Expr, resolve Resolver) (*Program, error) { return nil, errNotYet }

// CompileAs is Compile for a value to be stored in a column of type to.
func CompileAs(e Expr, to arrow.DataType, resolve Resolver) (*Program, error) { return nil, errNotYet }

// Condition is Compile for an expression that must be boolean.
func Condition(e Expr, resolve Resolver) (*Program, error) { return nil, errNotYet }

// Type returns the type of the program's results.
func (p *Program) Type() arrow.DataType { return p.t }

// Eval returns a value for each of the rows. Columns that the program does not
// name may be nil.
func (p *Program) Eval(columns []arrow.Array, rows int) (arrow.Array, error) { return nil, errNotYet }

// EvalAt returns a value for each of the selected rows, and looks at no others.
func (p *Program) EvalAt(columns []arrow.Array, selected []int32) (arrow.Array, error) {
	return nil, errNotYet
}

// Holds reports for each row whether a condition is true, and not false or null.
func (p *Program) Holds(columns []arrow.Array, rows int) ([]bool, error) { return nil, errNotYet }

// Convert casts values for storing in a column of type to.
func Convert(values arrow.Array, to arrow.DataType) (arrow.Array, error) { return nil, errNotYet }

// CommonType returns the type in which values of types a and b are compared.
func CommonType(a, b arrow.DataType) (arrow.DataType, error) { return nil, errNotYet }

// Parse reads one expression.
func Parse(text string) (Expr, error) { return nil, errNotYet }
