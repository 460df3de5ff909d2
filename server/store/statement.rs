//! SQL that diesel's query builder cannot express. Unlike `sql_query`, a `Statement` is prepared once per connection.

use std::{borrow::Cow, marker::PhantomData};

use diesel::{
    QueryResult,
    pg::Pg,
    query_builder::{AstPass, Query, QueryFragment, QueryId},
    serialize::ToSql,
    sql_types::HasSqlType,
};

/// `Row` is the SQL type of the returned rows. Each `?` in the text takes the next bound value.
pub struct Statement<'a, Row> {
    sql: Cow<'static, str>,
    values: Vec<Box<dyn QueryFragment<Pg> + Send + Sync + 'a>>,
    row: PhantomData<fn() -> Row>,
}

impl<'a, Row> Statement<'a, Row> {
    pub fn new(sql: &'static str) -> Self {
        Self { sql: sql.into(), values: Vec::new(), row: PhantomData }
    }

    /// Replaces the text, for a statement whose text follows from what was bound.
    pub fn with_sql(self, sql: String) -> Self {
        Self { sql: sql.into(), ..self }
    }

    pub fn bind<SqlType: 'a, T>(mut self, value: T) -> Self
    where
        Pg: HasSqlType<SqlType>,
        T: ToSql<SqlType, Pg> + Send + Sync + 'a,
    {
        self.values.push(Box::new(Bound::<SqlType, T>(value, PhantomData)));
        self
    }

    /// Puts one of diesel's queries in the place of the next `?`.
    pub fn subquery(mut self, query: impl QueryFragment<Pg> + Send + Sync + 'a) -> Self {
        self.values.push(Box::new(query));
        self
    }
}

impl<Row> QueryFragment<Pg> for Statement<'_, Row> {
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        let mut values = self.values.iter();
        for text in self.sql.split('?') {
            out.push_sql(text);
            if let Some(value) = values.next() {
                value.walk_ast(out.reborrow())?;
            }
        }
        Ok(())
    }
}

impl<Row> QueryId for Statement<'_, Row> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl<Row> Query for Statement<'_, Row> {
    type SqlType = Row;
}

struct Bound<SqlType, T>(T, PhantomData<fn() -> SqlType>);

impl<SqlType, T: ToSql<SqlType, Pg>> QueryFragment<Pg> for Bound<SqlType, T>
where
    Pg: HasSqlType<SqlType>,
{
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        out.push_bind_param::<SqlType, T>(&self.0)
    }
}

/// One field of every row, to bind as an array.
pub fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}
