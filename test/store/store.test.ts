import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { afterAll, afterEach, beforeAll, describe } from '@jest/globals';
import { layout } from '../../shared/store/embedded/folder.ts';
import { EMBEDDED_TABLE } from '../../shared/store/embedded/open.ts';
import { openStore } from '../../shared/store/open.ts';
import { DYNAMODB_TOOLS, startDynamoDbLocal } from '../rig/dynamodb.ts';
import { createMemoryStore } from '../rig/memory-store.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { describeWith, LONG } from '../rig/suite.ts';
import { leaseContract } from './contract-leases.ts';
import { recordContract } from './contract-records.ts';
import { startProxy } from './proxy.ts';
import { rawEmbeddedTable, rawTable } from './raw-table.ts';
import { upgrades } from './upgrades.ts';
import { wireFaults } from './wire-faults.ts';

const opened = [];
const closedAfter = (thing) => (opened.push(thing), thing);
const open = async (location) => closedAfter(await openStore(location));

afterEach(async () => {
  for (const thing of opened.splice(0).reverse()) await thing.close();
});

function contract(newStore) {
  leaseContract(newStore);
  recordContract(newStore);
}

function onTheWire(newServer) {
  async function newTable() {
    const { location, upstream, table, raw } = await newServer();
    const proxy = closedAfter(await startProxy(upstream));
    const another = (other) => open({ table, endpoint: proxy.endpoint, ...other });
    return { store: await another(), another, direct: () => open(location), proxy, table, raw: closedAfter(raw) };
  }
  wireFaults(newTable);
  upgrades(newTable);
}

describe('in memory', () => contract(createMemoryStore));

describe('on dynalite', () => {
  contract(() => open({ path: scratchFolder() }));
  onTheWire(async () => {
    const path = scratchFolder();
    await open({ path });
    const upstream = { socketPath: layout(path).socket };
    return { location: { path }, upstream, table: EMBEDDED_TABLE, raw: rawEmbeddedTable(path) };
  });
});

function onDynamoDbLocal() {
  let server;
  beforeAll(async () => void (server = await startDynamoDbLocal()));
  afterAll(() => server?.stop());

  contract(async () => open({ table: await server.createTable(), endpoint: server.endpoint }));
  onTheWire(async () => {
    const { endpoint } = server;
    const table = await server.createTable();
    const upstream = { host: '127.0.0.1', port: new URL(endpoint).port };
    return { location: { table, endpoint }, upstream, table, raw: rawTable(new DynamoDBClient({ endpoint }), table) };
  });
}
if (LONG) describeWith(...DYNAMODB_TOOLS)('on DynamoDB Local', onDynamoDbLocal);
