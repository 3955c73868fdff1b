//! A script for each seed.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use crate::script::{Action, Message, Object, Script, Step};
use crate::stage::{Layout, POOL_SIZE};
use crate::themes::{MISTAKES, PLAIN, READING, STARTUPS, THEMES, TRANSACTIONS, Theme};

/// Few, so that they clash: between clients, and with those of PREPARE.
const STATEMENTS: [&str; 5] = ["", "a", "b", "c", "c"];
const PORTALS: [&str; 3] = ["", "", "p"];

pub(crate) fn script(seed: u64, layout: Layout) -> Script {
    let mut random = Rng::with_seed(seed);
    let clients = random.usize(2..=POOL_SIZE + 1);
    let startups = (0..clients).map(|_| random.choice(STARTUPS).unwrap()).collect();
    let user = random.choice(["owner", "member"]).unwrap();
    let mut themes: Vec<_> =
        (0..random.usize(1..=3)).map(|_| random.choice(THEMES).unwrap()).collect();
    if layout == Layout::Replicated {
        themes.extend([&READING; 2]);
    }
    let extended_share = random.choice([10, 50, 85]).unwrap();
    let mut writer = Writer {
        random,
        themes,
        extended_share,
        client: 0,
        parsed: HashMap::new(),
        dependents: HashSet::new(),
        habits: (layout == Layout::Repeating).then(Vec::new),
    };

    let mut steps = Vec::new();
    for _ in 0..writer.random.usize(12..28) {
        if writer.chance(45) {
            writer.client = writer.random.usize(..clients);
        }
        while writer.habits.is_some() && writer.chance(60) {
            let action = Action::Send(writer.habit());
            steps.push(Step { client: writer.client, moves: writer.chance(10), action });
        }
        let action = if writer.chance(2) { Action::Leave } else { Action::Send(writer.batch()) };
        steps.push(Step { client: writer.client, moves: writer.chance(40), action });
    }
    for client in 0..clients {
        let inspections = writer.themes.iter().map(|theme| theme.inspection);
        let ending = vec![Message::Sync, Message::Query("commit".to_owned())];
        let look = inspections.map(|sql| Message::Query(sql.to_owned())).collect();
        steps.push(Step { client, moves: false, action: Action::Send(ending) });
        steps.push(Step { client, moves: writer.chance(40), action: Action::Send(look) });
    }
    Script { user, startups, steps }
}

struct Writer {
    random: Rng,
    themes: Vec<&'static Theme>,
    /// Of a hundred steps.
    extended_share: u8,
    client: usize,
    /// The template that each client last gave each name, so that most Binds fit.
    parsed: HashMap<(usize, &'static str), &'static str>,
    dependents: HashSet<(usize, &'static str)>,
    /// The unnamed statements that clients come back to, with their templates, if they do so.
    habits: Option<Vec<(Message, &'static str)>>,
}

impl Writer {
    fn batch(&mut self) -> Vec<Message> {
        if self.chance(3) {
            return self.copy();
        }
        let theme = self.theme();
        if !theme.queries.is_empty() && self.chance(5 * theme.queries.len() as u8) {
            let template = self.pick(theme.queries);
            return vec![Message::Sync, Message::Query(self.expand(template))];
        }
        let mut messages = self.request();
        while self.chance(15) {
            messages.extend(self.request());
        }
        messages
    }

    /// As most drivers send a query with parameters.
    fn habit(&mut self) -> Vec<Message> {
        let mut habits = self.habits.take().unwrap_or_default();
        while habits.is_empty() || self.chance(15) {
            let (parse, template) = (self.parse(""), self.parsed[&(self.client, "")]);
            if template.starts_with("select") || template.starts_with("insert") || self.chance(10) {
                habits.push((parse, template));
            }
        }
        let (parse, template) = habits[self.random.usize(..habits.len())].clone();
        self.habits = Some(habits);
        self.note_parse("", template);
        let mut messages = vec![parse, self.bind("", "")];
        messages.extend(self.chance(70).then_some(Message::Describe(Object::Portal, "")));
        messages.push(Message::Execute("", 0));
        if self.chance(10) {
            messages.extend(self.extended());
        }
        messages.push(Message::Sync);
        messages
    }

    fn request(&mut self) -> Vec<Message> {
        if !self.chance(self.extended_share) {
            let mut statements = vec![self.simple_statement()];
            while self.chance(20) {
                statements.push(self.simple_statement());
            }
            return vec![Message::Query(statements.join(";\n"))];
        }
        let mut messages = self.extended();
        while self.chance(30) {
            messages.extend(self.extended());
        }
        messages.push(if self.chance(10) { Message::Flush } else { Message::Sync });
        messages
    }

    fn extended(&mut self) -> Vec<Message> {
        let (name, portal) = (self.pick(&STATEMENTS), self.pick(&PORTALS));
        let known = if self.chance(85) { self.known_name().unwrap_or(name) } else { name };
        let rows = self.pick(&[0, 0, 0, 1, 2]);
        let (describe, execute) =
            (Message::Describe(Object::Portal, portal), Message::Execute(portal, rows));
        match self.random.u8(..20) {
            0..4 => vec![self.parse(""), self.bind(portal, ""), describe, execute],
            4..6 => vec![self.parse(name), self.bind(portal, name), execute],
            6 => vec![Message::Close(Object::Statement, name), self.parse(name)],
            7 => vec![self.parse(name)],
            8..10 => vec![self.parse(name), Message::Describe(Object::Statement, name)],
            10..13 => vec![self.bind(portal, known), execute],
            13..15 => vec![self.bind(portal, known), describe, execute],
            15 if !self.depends_on_another(known) => {
                vec![Message::Describe(Object::Statement, known)]
            }
            16 => vec![Message::Close(Object::Statement, known)],
            17 => vec![self.bind(portal, known)],
            18 => vec![execute],
            _ => vec![
                self.random
                    .choice([describe, Message::Close(Object::Portal, portal), Message::Flush])
                    .unwrap(),
            ],
        }
    }

    fn parse(&mut self, name: &'static str) -> Message {
        let mut template = self.template();
        // EXECUTE may name these, and a server can crash if it finds what PREPARE would not take.
        while matches!(name, "a" | "b") && !template.starts_with("select") {
            template = self.template();
        }
        self.note_parse(name, template);
        let (sql, parameters) = template.split_once(" <- ").unwrap_or((template, ""));
        let types = match parameters {
            "" => &[],
            _ => self.pick::<&[u32]>(&[&[], &[], &[], &[25], &[23]]),
        };
        Message::Parse(name, self.expand(sql), types)
    }

    fn note_parse(&mut self, name: &'static str, template: &'static str) {
        self.parsed.insert((self.client, name), template);
        if template.contains("fetch") || template.contains("execute") {
            self.dependents.insert((self.client, name));
        }
    }

    fn bind(&mut self, portal: &'static str, name: &'static str) -> Message {
        let template = self.parsed.get(&(self.client, name)).copied().unwrap_or_default();
        let values = template.split(" <- ").skip(1).flat_map(|values| values.split(", "));
        Message::Bind(portal, name, values.map(|value| self.expand(value)).collect())
    }

    /// A server can crash describing a statement whose cursor or prepared statement has changed.
    fn depends_on_another(&self, name: &'static str) -> bool {
        self.dependents.contains(&(self.client, name))
    }

    fn known_name(&mut self) -> Option<&'static str> {
        let is_known = |name: &&str| self.parsed.contains_key(&(self.client, *name));
        let names: Vec<_> = STATEMENTS.into_iter().filter(is_known).collect();
        self.random.choice(names)
    }

    /// Its statement has a name that nothing else binds, since a COPY must be followed by data.
    fn copy(&mut self) -> Vec<Message> {
        let sql = "copy public.notes from stdin".to_owned();
        let data = Message::CopyData(self.pick(&["1\n", "2\n3\n", "bad\n"]));
        let end = if self.chance(20) { Message::CopyFail } else { Message::CopyDone };
        if self.chance(50) {
            return vec![Message::Query(sql), data, end];
        }
        let mut messages = vec![
            Message::Close(Object::Statement, "copy"),
            Message::Parse("copy", sql, &[]),
            Message::Bind("", "copy", Vec::new()),
            Message::Execute("", 0),
        ];
        // As libpq does, which doesn't know that the statement is a COPY.
        messages.extend(self.chance(50).then_some(Message::Sync));
        messages.extend([data, end, Message::Sync]);
        messages
    }

    fn simple_statement(&mut self) -> String {
        loop {
            let template = self.template();
            if !template.contains(" <- ") {
                return self.expand(template);
            }
        }
    }

    fn template(&mut self) -> &'static str {
        let theme = self.theme();
        match self.random.u8(..100) {
            0..15 => self.pick(TRANSACTIONS),
            15..18 => self.pick(MISTAKES),
            18..24 => self.pick(PLAIN.statements),
            24..42 => theme.inspection,
            _ => self.pick(theme.statements),
        }
    }

    fn expand(&mut self, template: &str) -> String {
        let Some((before, rest)) = template.split_once('{') else { return template.to_owned() };
        let (choices, after) = rest.split_once('}').unwrap();
        let choice = self.pick(&choices.split('|').collect::<Vec<_>>());
        format!("{before}{choice}{}", self.expand(after))
    }

    fn theme(&mut self) -> &'static Theme {
        self.themes[self.random.usize(..self.themes.len())]
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }
}
