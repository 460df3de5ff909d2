//! The bytes of checkpoints. Parts arrive one by one, outside any transaction, and count once the engine names them.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;

use super::{Result, Store, schema::checkpoints, statement::Statement};
use crate::pipeline::TaskId;

impl Store {
    pub async fn put_checkpoint_part(&self, task: TaskId, upload: i64, part: i32, data: &[u8]) -> Result<()> {
        use checkpoints as row;
        let values = (row::task_id.eq(task.0), row::upload.eq(upload), row::part.eq(part), row::data.eq(data));
        diesel::insert_into(row::table).values(values).execute(&mut self.connection().await?).await?;
        Ok(())
    }

    pub async fn checkpoint_part(&self, task: TaskId, upload: i64, part: i32) -> Result<Option<Vec<u8>>> {
        let query = checkpoints::table.find((task.0, upload, part)).select(checkpoints::data);
        Ok(query.first(&mut self.connection().await?).await.optional()?)
    }

    /// Removes uploads that were cut short or refused. One that has grown within the hour may still be arriving.
    pub async fn drop_abandoned_uploads(&self) -> Result<usize> {
        let query = Statement::<()>::new(
            "DELETE FROM checkpoints WHERE (task_id, upload) IN (
                SELECT task_id, upload FROM checkpoints JOIN tasks ON tasks.id = task_id
                WHERE upload IS DISTINCT FROM checkpoint_upload
                GROUP BY task_id, upload HAVING max(create_time) < now() - interval '1 hour')",
        );
        Ok(query.execute(&mut self.connection().await?).await?)
    }
}
