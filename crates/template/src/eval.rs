//! Runs a parsed template.

use drover_manifest::printable;

use crate::functions::Callee;
use crate::limits::{self, BYTES_PER_STEP, DEEPEST_RECURSION, MOST_STEPS};
use crate::syntax::{Command, Node, Operand, Pipeline, Span, Term, Tree};
use crate::{Error, Struct, Value};

/// Errors are boxed to keep the frames of the recursion small.
type Step<T> = Result<T, Box<Error>>;

pub(crate) fn render(tree: &Tree, data: &Value) -> Result<String, Error> {
    let mut run =
        Run { tree, output: String::new(), variables: vec![("$", data.clone())], depth: 0, steps: 0 };
    run.block(&tree.main, data, &(0..0)).map_err(|error| *error)?;
    Ok(run.output)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Run<'a> {
    tree: &'a Tree,
    output: String,
    variables: Vec<(&'a str, Value)>,
    depth: usize,
    steps: usize,
}

fn fault(span: &Span, message: impl Into<String>) -> Box<Error> {
    Box::new(Error::new(span, message))
}

impl<'a> Run<'a> {
    fn spend(&mut self, steps: usize, span: &Span) -> Step<()> {
        self.steps += steps;
        if self.steps > MOST_STEPS {
            return Err(fault(span, format!("the template is still running after {MOST_STEPS} steps")));
        }
        Ok(())
    }

    fn weigh(&mut self, value: &Value, span: &Span) -> Step<()> {
        self.spend(value.weigh().map_err(|message| fault(span, message))?, span)
    }

    fn descend(&mut self, span: &Span) -> Step<()> {
        self.depth += 1;
        if self.depth > DEEPEST_RECURSION {
            return Err(fault(span, format!("blocks and calls are more than {DEEPEST_RECURSION} deep here")));
        }
        self.spend(1, span)
    }

    fn write(&mut self, text: &str, span: &Span) -> Step<()> {
        limits::fits(self.output.len() + text.len()).map_err(|message| fault(span, message))?;
        self.output.push_str(text);
        Ok(())
    }

    fn block(&mut self, nodes: &'a [Node], dot: &Value, span: &Span) -> Step<Flow> {
        self.descend(span)?;
        let (scope, mut flow) = (self.variables.len(), Flow::Next);
        for node in nodes {
            flow = self.node(node, dot)?;
            if flow != Flow::Next {
                break;
            }
        }
        self.variables.truncate(scope);
        self.depth -= 1;
        Ok(flow)
    }

    fn node(&mut self, node: &'a Node, dot: &Value) -> Step<Flow> {
        match node {
            Node::Text(text, span) => self.write(text, span).map(|()| Flow::Next),
            Node::Action(pipeline) => self.action(pipeline, dot).map(|()| Flow::Next),
            Node::Choice { sets_dot, branches, otherwise } => {
                self.choice(*sets_dot, branches, otherwise, dot)
            }
            Node::Range { over, body, otherwise } => self.range(over, body, otherwise, dot),
            Node::Template { name, span, argument } => self.template(name, span, argument.as_ref(), dot),
            Node::Break => Ok(Flow::Break),
            Node::Continue => Ok(Flow::Continue),
        }
    }

    fn action(&mut self, pipeline: &'a Pipeline, dot: &Value) -> Step<()> {
        let value = self.pipeline(pipeline, dot)?;
        match value.target() {
            _ if !pipeline.variables.is_empty() => Ok(()),
            Value::Nil => self.write("<no value>", &pipeline.span),
            Value::String(text) => self.write(text, &pipeline.span),
            other => {
                self.weigh(other, &pipeline.span)?;
                self.write(&other.to_string(), &pipeline.span)
            }
        }
    }

    fn choice(
        &mut self,
        sets_dot: bool,
        branches: &'a [(Pipeline, Vec<Node>)],
        otherwise: &'a [Node],
        dot: &Value,
    ) -> Step<Flow> {
        let scope = self.variables.len();
        let (mut chosen, mut inner, mut span) = (otherwise, dot.clone(), &(0..0));
        for (condition, body) in branches {
            let value = self.pipeline(condition, dot)?;
            span = &condition.span;
            if value.is_true() {
                chosen = body;
                inner = if sets_dot { value } else { inner };
                break;
            }
        }
        let flow = self.block(chosen, &inner, span);
        self.variables.truncate(scope);
        flow
    }

    fn range(
        &mut self,
        over: &'a Pipeline,
        body: &'a [Node],
        otherwise: &'a [Node],
        dot: &Value,
    ) -> Step<Flow> {
        let scope = self.variables.len();
        let value = self.pipeline(over, dot)?;
        if let Value::Map(map) = &value {
            self.spend(map.len(), &over.span)?;
        }
        let mut is_empty = true;
        for (key, item) in turns(&value, over)? {
            is_empty = false;
            for (name, value) in over.variables.iter().rev().zip([item.clone(), key]) {
                *self.variable(name, &over.span)? = value;
            }
            if self.block(body, &item, &over.span)? == Flow::Break {
                break;
            }
        }
        let flow = if is_empty { self.block(otherwise, dot, &over.span)? } else { Flow::Next };
        self.variables.truncate(scope);
        // As in Go, a `break` under the `else` ends this loop, and a `continue` there reaches the outer one.
        Ok(if flow == Flow::Break { Flow::Next } else { flow })
    }

    fn template(
        &mut self,
        name: &str,
        span: &Span,
        argument: Option<&'a Pipeline>,
        dot: &Value,
    ) -> Step<Flow> {
        let body = self.tree.defined.get(name).ok_or_else(|| {
            let error = Error::new(span, format!("no template `{}` is defined", printable(name)));
            error.suggest(name, self.tree.defined.keys().map(String::as_str))
        })?;
        let dot = argument.map_or(Ok(Value::Nil), |argument| self.pipeline(argument, dot))?;
        let outer = std::mem::replace(&mut self.variables, vec![("$", dot.clone())]);
        let flow = self.block(body, &dot, span);
        self.variables = outer;
        flow
    }

    fn variable(&mut self, name: &str, span: &Span) -> Step<&mut Value> {
        let found = self.variables.iter_mut().rfind(|(known, _)| *known == name);
        found.map(|(_, value)| value).ok_or_else(|| Error::undeclared(name, span).into())
    }

    fn pipeline(&mut self, pipeline: &'a Pipeline, dot: &Value) -> Step<Value> {
        self.descend(&pipeline.span)?;
        let mut piped = None;
        for command in &pipeline.commands {
            piped = Some(self.command(command, piped, dot)?);
        }
        self.depth -= 1;
        let value = piped.unwrap_or_default();
        for name in &pipeline.variables {
            if pipeline.assigns {
                *self.variable(name, &pipeline.span)? = value.clone();
            } else {
                self.variables.push((name, value.clone()));
            }
        }
        Ok(value)
    }

    fn command(&mut self, command: &'a Command, piped: Option<Value>, dot: &Value) -> Step<Value> {
        let Command { head, arguments } = command;
        match &head.term {
            Term::Function(name, callee) if head.fields.is_empty() => {
                self.call((name, callee), &head.span, arguments, piped, dot)
            }
            _ if piped.is_some() || !arguments.is_empty() => {
                Err(fault(&head.span, "this is not a function, so it takes no arguments"))
            }
            Term::Literal(Value::Nil) => Err(fault(&head.span, "`nil` can only be an argument")),
            _ => self.operand(head, dot),
        }
    }

    fn operand(&mut self, operand: &'a Operand, dot: &Value) -> Step<Value> {
        self.spend(1 + operand.fields.len(), &operand.span)?;
        let value = match &operand.term {
            Term::Dot => dot.clone(),
            Term::Literal(value) => value.clone(),
            Term::Variable(name) => self.variable(name, &operand.span)?.clone(),
            Term::Function(name, callee) => self.call((name, callee), &operand.span, &[], None, dot)?,
            Term::Group(pipeline) => self.pipeline(pipeline, dot)?,
        };
        follow(value, &operand.fields)
    }

    fn call(
        &mut self,
        (name, callee): (&str, &Callee),
        span: &Span,
        arguments: &'a [Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Step<Value> {
        let mut values = Vec::with_capacity(arguments.len() + 1);
        for argument in arguments {
            let value = self.operand(argument, dot)?;
            if callee.is_decided_by(&value) {
                return Ok(value);
            }
            values.push(value);
        }
        values.extend(piped);
        self.apply(name, callee, span, &values)
    }

    fn apply(&mut self, name: &str, callee: &Callee, span: &Span, values: &[Value]) -> Step<Value> {
        let before = self.steps;
        values.iter().skip(callee.unread()).try_for_each(|value| self.weigh(value, span))?;
        limits::fits((self.steps - before) * BYTES_PER_STEP).map_err(|message| fault(span, message))?;
        let result = callee.call(name, values).map_err(|message| fault(span, message))?;
        if callee.unread() == 0 {
            self.weigh(&result, span)?;
        }
        Ok(result)
    }
}

/// The key and the item of each turn of a loop.
fn turns<'a>(value: &'a Value, over: &Pipeline) -> Step<Box<dyn Iterator<Item = (Value, Value)> + 'a>> {
    Ok(match value.target() {
        Value::Nil => Box::new(std::iter::empty()),
        Value::List(list) => Box::new((0..).map(Value::Int).zip(list.iter().cloned())),
        Value::Map(map) => Box::new(map.entries().into_iter().map(|(key, item)| (Value::String(key), item))),
        Value::Int(_) if over.variables.len() > 1 => {
            return Err(fault(&over.span, "a `range` over a number sets only one variable"));
        }
        Value::Int(count) => Box::new((0..*count).map(|turn| (Value::Nil, Value::Int(turn)))),
        other => return Err(fault(&over.span, format!("`range` cannot go through {}", other.noun()))),
    })
}

/// Reads a chain of fields. Whatever is below a missing key is missing too, but nothing is below a null.
fn follow(mut value: Value, fields: &[(String, Span)]) -> Step<Value> {
    if matches!(value, Value::Nil) {
        return Ok(value);
    }
    for (name, span) in fields {
        value = match value.target() {
            Value::Map(map) => match map.get(name) {
                Some(item) => item,
                None => return Ok(Value::Nil),
            },
            Value::Struct(known) => known.get(name).ok_or_else(|| no_field(known, name, span))?.clone(),
            Value::Nil | Value::Pointer(None) => {
                let error = Error::new(span, format!("`.{name}` is read from something that is not set"));
                return Err(error.help("test for it first, with `if` or `with`").into());
            }
            other => return Err(fault(span, format!("{} has no field `{name}`", other.noun()))),
        };
    }
    Ok(value)
}

fn no_field(known: &Struct, name: &str, span: &Span) -> Error {
    let error = Error::new(span, format!("there is no field `{name}`"));
    let names: Vec<_> = known.iter().map(|(name, _)| name).collect();
    match known.name_for(name) {
        Some(meant) => error.help(format!("did you mean `{meant}`?")),
        None => error.help(format!("the fields here are {}", names.join(", "))).suggest(name, names),
    }
}
