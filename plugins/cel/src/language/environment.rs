use std::{collections::BTreeSet, mem, sync::Arc};

use cel::{IdedExpr, ParseErrors, parser::PrattParser};

use super::{
    CompileError, Declarations, Program, Variables,
    check::Checker,
    error::Problem,
    lower::Lowering,
    macros::{self, MAX_DEPTH},
    operators,
};

/// As in the API server.
const MAX_CHARACTERS: usize = 100_000;

/// The variables and functions that expressions may use.
pub struct Environment {
    declarations: Declarations,
    runtime: Arc<cel::Env>,
}

impl Environment {
    pub fn new(libraries: &[fn(&mut Declarations)]) -> Self {
        let mut declarations = Declarations::default();
        operators::declare(&mut declarations);
        libraries.iter().for_each(|library| library(&mut declarations));
        let runtime = Arc::new(mem::take(&mut declarations.runtime));
        Self { declarations, runtime }
    }

    pub fn compile(&self, expression: &str) -> Result<Program, CompileError> {
        self.compile_with(expression, &Variables::default())
    }

    /// The expression may name these as `variables.NAME`.
    pub fn compile_with(&self, expression: &str, variables: &Variables) -> Result<Program, CompileError> {
        if expression.chars().count() > MAX_CHARACTERS {
            let message = format!("it is longer than {MAX_CHARACTERS} characters");
            return Err(CompileError { message, position: None, unsupported: false });
        }
        let tree = parse(expression).map_err(syntax_error)?;
        self.compile_tree(expression, tree, variables).map_err(|Problem { node, message, unsupported }| CompileError {
            message,
            position: position(expression, node),
            unsupported,
        })
    }

    fn compile_tree(&self, source: &str, mut tree: IdedExpr, variables: &Variables) -> Result<Program, Problem> {
        macros::expand(&mut tree, 0)?;
        if let Some(expand) = self.declarations.extension_macros {
            expand(&mut tree)?;
        }
        let checked = Checker::run(&self.declarations, &variables.types, &mut tree)?;
        // The objects of a request have such names too, but they are maps.
        let is_opaque = |name: &str| operators::is_of_kubernetes(name) && !self.declarations.objects.contains_key(name);
        let has_opaque_values =
            checked.types.names().any(is_opaque) || variables.programs().any(|it| it.has_opaque_values);
        let mut lowering = Lowering {
            declarations: &self.declarations,
            types: &checked.types,
            runtime: &self.runtime,
            kept: Vec::new(),
            has_opaque_values,
            inner_steps: BTreeSet::new(),
        };
        lowering.lower(&mut tree)?;
        Ok(Program {
            source: source.into(),
            tree,
            result: checked.result,
            uses: checked.uses,
            has_opaque_values,
            runtime: self.runtime.clone(),
            _kept: lowering.kept,
        })
    }
}

fn parse(source: &str) -> Result<IdedExpr, ParseErrors> {
    PrattParser::new().max_recursion_depth(MAX_DEPTH).enable_optional_syntax(true).parse(source)
}

fn syntax_error(errors: ParseErrors) -> CompileError {
    let first = errors.errors.into_iter().next();
    let position = first.as_ref().map(|error| error.pos).filter(|(line, _)| *line > 0);
    CompileError {
        message: first.map_or_else(|| "Syntax error".into(), |error| error.msg),
        position: position.map(|(line, column)| (line.unsigned_abs(), column.unsigned_abs())),
        unsupported: false,
    }
}

/// The parser tells where its nodes are only along with a syntax error, so this gives it one after the end.
fn position(source: &str, node: u64) -> Option<(usize, usize)> {
    let errors = parse(&format!("{source}\n)")).err()?.errors;
    let (offset, _) = errors.first()?.source_info.as_ref()?.offset_for(node)?;
    let before = source.get(..offset as usize)?;
    Some((before.split('\n').count(), before.rsplit('\n').next()?.chars().count() + 1))
}
