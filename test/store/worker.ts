// Another lastcall process on an embedded store. It runs the commands that its parent sends.
import { Level } from 'level';
import { Deadline } from '../../shared/model/deadline.ts';
import { MINUTE, systemClock } from '../../shared/model/time.ts';
import { openStore } from '../../shared/store/open.ts';
import { addSpend } from './samples.ts';

let store;
let spending;

const spend = (id) => store.update('budget', 'lab', addSpend(id), Deadline.after(systemClock, MINUTE));

const commands = {
  open: async (path) => void (store = await openStore({ path })),
  close: () => store.close(),
  /** Holds a database's lock, as a host does that is slow to start or to end. */
  lock: (path) => new Level(path).open(),
  becomeNobody: () => process.setuid(65534),
  spend,
  /** Returns after the first update, and goes on. */
  async keepSpending() {
    const ids = [];
    const spendOne = () => spend((ids[ids.length] = `${process.pid}-${ids.length}`));
    await spendOne();
    spending = (async () => {
      do await spendOne();
      while (spending);
      return ids;
    })();
  },
  stopSpending() {
    const ids = spending;
    spending = undefined;
    return ids;
  },
  /** Leaves the process with nothing to do, and its store open. */
  leave: () => void setImmediate(() => process.disconnect()),
};

process.on('message', async ({ command, argument }) => {
  try {
    process.send({ result: await commands[command](argument) });
  } catch (error) {
    process.send({ error: `${error.name}: ${error.message}` });
  }
});
