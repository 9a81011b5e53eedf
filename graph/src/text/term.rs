//! The syntax of one line: words, `key=value` pairs, `[lists]` and `(groups; of statements)`.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::str::FromStr;

/// The error says what was expected.
pub(super) type Parsed<T> = Result<T, String>;

const MAX_DEPTH: usize = 16;
const PUNCTUATION: &[char] = &['[', ']', '(', ')', ';', '='];

#[derive(Debug)]
pub(super) enum Term<'t> {
    Word(&'t str),
    List(Vec<Self>),
    Group(Vec<Terms<'t>>),
}

/// The terms of one statement. Reading a term removes it, so that `finish` can report the rest.
#[derive(Debug, Default)]
pub(super) struct Terms<'t> {
    positional: VecDeque<Term<'t>>,
    keyed: Vec<(&'t str, Term<'t>)>,
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c == ',')
        .flat_map(|piece| piece.split_inclusive(PUNCTUATION))
        .flat_map(|piece| <[_; 2]>::from(piece.split_at(piece.trim_end_matches(PUNCTUATION).len())))
        .filter(|token| !token.is_empty())
}

impl<'t> Term<'t> {
    fn read(tokens: &mut Peekable<impl Iterator<Item = &'t str>>, depth: usize) -> Parsed<Self> {
        let depth = depth.checked_sub(1).ok_or("less nesting")?;
        match tokens.next() {
            Some("[") => {
                let mut items = Vec::new();
                while tokens.next_if_eq(&"]").is_none() {
                    items.push(Self::read(tokens, depth)?);
                }
                Ok(Self::List(items))
            }
            Some("(") => {
                let mut statements = vec![Terms::read(tokens, depth)?];
                while tokens.next().ok_or("`)`")? == ";" {
                    statements.push(Terms::read(tokens, depth)?);
                }
                Ok(Self::Group(statements))
            }
            Some(word) if !word.starts_with(PUNCTUATION) => Ok(Self::Word(word)),
            Some(token) => Err(format!("a term, not `{token}`")),
            None => Err("a term before the line's end".into()),
        }
    }

    pub(super) fn word(&self) -> Parsed<&'t str> {
        match self {
            Self::Word(word) => Ok(word),
            Self::List(_) | Self::Group(_) => Err("a word".into()),
        }
    }

    pub(super) fn value<T: FromStr>(&self) -> Parsed<T> {
        let word = self.word()?;
        let kind = std::any::type_name::<T>().rsplit(':').next().unwrap_or_default();
        word.parse().map_err(|_| format!("a value of type {kind}, not `{word}`"))
    }

    /// A lone word counts as a list of one.
    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            Self::Word(_) | Self::Group(_) => std::slice::from_ref(self),
        }
    }

    pub(super) fn values<T: FromStr>(&self) -> Parsed<Vec<T>> {
        self.items().iter().map(Self::value).collect()
    }

    pub(super) fn pair<T: FromStr>(&self) -> Parsed<[T; 2]> {
        self.values()?.try_into().map_err(|_| "two numbers".into())
    }

    pub(super) fn pairs(&self) -> Parsed<Vec<[usize; 2]>> {
        self.items().iter().map(Self::pair).collect()
    }
}

impl<'t> Terms<'t> {
    pub(super) fn of(text: &'t str) -> Parsed<Self> {
        let mut tokens = tokens(text).peekable();
        let terms = Self::read(&mut tokens, MAX_DEPTH)?;
        tokens.next().map_or(Ok(terms), |token| Err(format!("the line's end, not `{token}`")))
    }

    fn read(tokens: &mut Peekable<impl Iterator<Item = &'t str>>, depth: usize) -> Parsed<Self> {
        let mut terms = Self::default();
        while !matches!(tokens.peek(), None | Some(&(";" | ")"))) {
            let term = Term::read(tokens, depth)?;
            match tokens.next_if_eq(&"=") {
                Some(_) => terms.keyed.push((term.word()?, Term::read(tokens, depth)?)),
                None => terms.positional.push_back(term),
            }
        }
        Ok(terms)
    }

    pub(super) fn take(&mut self) -> Parsed<Term<'t>> {
        self.positional.pop_front().ok_or_else(|| "more terms".into())
    }

    /// The leading words that `find` knows.
    pub(super) fn take_known<T>(&mut self, find: impl Fn(&str) -> Option<T>) -> Vec<T> {
        let known: Vec<_> = self.positional.iter().map_while(|term| find(term.word().ok()?)).collect();
        self.positional.drain(..known.len());
        known
    }

    pub(super) fn key(&mut self, key: &str) -> Option<Term<'t>> {
        let at = self.keyed.iter().position(|&(name, _)| name == key)?;
        Some(self.keyed.remove(at).1)
    }

    pub(super) fn required(&mut self, key: &str) -> Parsed<Term<'t>> {
        self.key(key).ok_or_else(|| format!("`{key}=`"))
    }

    pub(super) fn value_or<T: FromStr>(&mut self, key: &str, default: T) -> Parsed<T> {
        self.key(key).map_or(Ok(default), |term| term.value())
    }

    /// A list as long as `default`.
    pub(super) fn values_or<T: FromStr>(&mut self, key: &str, default: Vec<T>) -> Parsed<Vec<T>> {
        let count = default.len();
        let values = self.key(key).map_or(Ok(default), |term| term.values())?;
        if values.len() == count { Ok(values) } else { Err(format!("{count} values for `{key}`")) }
    }

    pub(super) fn finish(self) -> Parsed<()> {
        match (self.positional.front(), self.keyed.first()) {
            (Some(term), _) => Err(format!("nothing more, not `{}`", term.word().unwrap_or("[..]"))),
            (None, Some((key, _))) => Err(format!("no `{key}=`")),
            (None, None) => Ok(()),
        }
    }
}
