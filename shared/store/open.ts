import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { withReplyLimit } from '../transport/aws.ts';
import { dynamoDbRows, type OpenStore } from './dynamodb-rows.ts';
import { createStore } from './store.ts';

/** With no region or endpoint, the SDK finds them as usual. */
type StoreLocation = { path: string } | { table: string; region?: string; endpoint?: string };

/** Every write can be repeated safely, and the deadline ends the retries. */
const MAX_ATTEMPTS = 8;

/** A table gets no request until the store is used. `readOnly` refuses writes, and creates no embedded store. */
export async function openStore(location: StoreLocation, { readOnly = false } = {}): Promise<OpenStore> {
  if ('path' in location) {
    const { openEmbeddedStore } = await import('./embedded/open.ts');
    return openEmbeddedStore(location.path, readOnly);
  }
  const { table, region, endpoint } = location;
  const name = `table ${table}`;
  const client = withReplyLimit(new DynamoDBClient({ region, endpoint, maxAttempts: MAX_ATTEMPTS }));
  const close = () => {
    client.destroy();
    return Promise.resolve();
  };
  const rows = dynamoDbRows({ client, table, name });
  return { ...createStore({ name, readOnly, close, rows }), rows };
}
