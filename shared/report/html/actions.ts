import type { Instant } from '../../model/time.ts';
import { formatDollars, outlookOf, savesMoney } from '../money.ts';
import type { TargetView } from '../reply.ts';
import { whyOf } from '../terminal-history.ts';
import { type Facts, roughly, utc } from './facts.ts';
import { type Cell, dollarsCell, type Listing, NO_AMOUNT } from './listing.ts';
import { ownerOf } from './waste.ts';

const OUTLOOKS = ['coming', 'dry-run', 'blocked'];

const timeOf = ({ intent }: TargetView) => Date.parse(intent?.actAt ?? intent?.warnAt ?? intent?.dueAt ?? '');

/** What will happen comes first, then what dry-run only rehearses, then what is blocked. */
export function upcoming(targets: TargetView[]): TargetView[] {
  const saving = ({ money }: TargetView) => money?.savesHourly ?? -1;
  return OUTLOOKS.flatMap((outlook) =>
    targets
      .filter((view) => outlookOf(view) === outlook)
      .sort((one, other) => timeOf(one) - timeOf(other) || saving(other) - saving(one)),
  );
}

export function whenOf(view: TargetView, now: Instant): string {
  if (view.step === 'acting') return 'under way';
  return timeOf(view) > now ? `in ${roughly(timeOf(view) - now)}` : 'at the next sweep';
}

/** The fleet's short form. */
export function nextCell(view: TargetView, now: Instant): Cell {
  const { intent, step, blockedBy, heldUntil } = view;
  if (step === 'confirmed') return { text: 'ended', note: intent?.action, order: null };
  if (heldUntil) return { text: 'held', note: `for ${roughly(Date.parse(heldUntil) - now)}`, order: null };
  const blocks = blockedBy.filter((code) => code !== 'dry-run');
  if (blocks.length > 0) return { text: 'blocked', note: blocks.join(', '), order: null };
  if (!intent?.actAt) return { text: '', order: null };
  const note = blockedBy.length > 0 ? 'only if armed' : step === 'warned' ? 'warned' : undefined;
  return { text: `${intent.action ?? 'end'} ${whenOf(view, now)}`, note, order: timeOf(view) };
}

export function upcomingActions({ targets, now }: Facts): Listing {
  return {
    id: 'upcoming',
    title: 'Upcoming actions',
    about: 'The next 24 hours, if nothing changes. To keep a target: lastcall hold TARGET --for 8h',
    columns: [
      { title: 'Target' },
      { title: 'When' },
      { title: 'Action' },
      { title: 'State', wide: true },
      { title: 'Saves per hour', amount: true },
      { title: 'Still bills', wide: true, unsorted: true },
    ],
    rows: upcoming(targets).map((view, order) => {
      const { name, alias, intent, money } = view;
      const isBlocked = outlookOf(view) === 'blocked';
      return {
        cells: [
          { text: name, note: [alias, ownerOf(view)].filter(Boolean).join(' · ') },
          isBlocked
            ? { text: '', order }
            : { text: whenOf(view, now), note: utc(timeOf(view)).slice('0000-00-00 '.length), order },
          { text: intent?.action ?? 'none', note: intent?.cause },
          stateCell(view),
          isBlocked ? NO_AMOUNT : dollarsCell(money?.savesHourly),
          { text: '', note: isBlocked ? undefined : money?.stillBills?.join(', ') },
        ],
      };
    }),
    pageSize: 5,
    whenEmpty: 'Nothing is due in the next 24 hours.',
  };
}

function stateCell(view: TargetView): Cell {
  const why = view.blocks.filter(({ code }) => code !== 'dry-run').map(({ message }) => message);
  if (outlookOf(view) === 'blocked') return { text: 'blocked', mark: 'blocked', note: why.join('; ') };
  if (outlookOf(view) === 'dry-run') return { text: 'dry-run', mark: 'rehearsed', note: 'only if armed' };
  if (view.step === 'watching') return { text: 'to be warned', mark: 'rehearsed' };
  return { text: view.step, mark: 'due', note: view.trouble };
}

export function auditTrail({ history, period }: Facts): Listing {
  const days = `the last ${period.days} days`;
  return {
    id: 'audit',
    title: 'Audit trail',
    about: period.complete
      ? `Warnings, actions and commands of ${days}.`
      : `Only the newest entries of ${days}. "lastcall history" has the rest.`,
    columns: [
      { title: 'Time' },
      { title: 'Event', menu: true },
      { title: 'Target' },
      { title: 'Why', wide: true, unsorted: true },
      { title: 'Saves per hour', amount: true },
    ],
    rows: history.map(({ at, event, name, scope, owner, action, by, savesHourly, stillBills, ...entry }) => ({
      cells: [
        { text: utc(at), order: Date.parse(at) },
        { text: event, note: [action, by && `by ${by}`].filter(Boolean).join(' ') },
        { text: name ?? '', note: [scope, owner].filter(Boolean).join(' · ') },
        { text: whyOf(entry).join('; '), note: stillBills && `Still bills: ${stillBills.join(', ')}` },
        savesMoney({ event }) ? dollarsCell(savesHourly) : NO_AMOUNT,
      ],
    })),
    pageSize: 25,
    searchable: true,
    whenEmpty: 'Nothing has happened yet.',
  };
}

export function savingText({ money }: TargetView): string {
  return money?.savesHourly === undefined ? 'an unknown amount' : `about ${formatDollars(money.savesHourly)} an hour`;
}
