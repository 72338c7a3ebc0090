// A visit to a link's page. Each button is a runbook command, held to what the link's alert said.
import { z } from 'zod';
import type { Deadline } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import { type Heartbeat, heartbeatsAmong } from '../model/heartbeat.ts';
import { type Link, linkKey, type LinkSettings, pageAddress } from '../model/link.ts';
import type { Log } from '../model/log.ts';
import type { Finding } from '../model/provider.ts';
import type { Secrets } from '../model/secrets.ts';
import type { Action } from '../model/target.ts';
import { counted, isLoopback } from '../model/text.ts';
import { DAY, HOUR, type Instant, MINUTE, SECOND } from '../model/time.ts';
import { stoppedAt } from '../policy/stopped.ts';
import { changeSince, isLifeTold } from '../policy/told.ts';
import { isEnded } from '../policy/window.ts';
import { type Button, linkPage, type Outcome, type PageResponse, plainPage } from '../report/html/link-page.ts';
import type { TargetView } from '../report/reply.ts';
import { utc } from '../report/view.ts';
import { holdUntil } from './holds.ts';
import type { Answer, CommandContext } from './installation.ts';
import { reapCommand } from './reap.ts';
import { viewsOf } from './views.ts';
import { wakeCommand } from './wake.ts';

export const LONGEST_FORM = 256;
const LONGEST_VISIT = 10 * MINUTE;
const SECRET_TIME = 5 * SECOND;
const WAKE_PATIENCE = 30 * SECOND;
const TRIAL_TIME = 15 * SECOND;
/** Who did it, in the history. */
const by = 'link';

const visitSchema = z.object({ method: z.string(), path: z.string(), body: z.string().max(LONGEST_FORM) });

/** The same for a forged, an altered and an expired link. */
export const NO_LINK = plainPage(404, 'This link does not work, or no longer does. Use the one in the latest message.');
const OUTLIVED = plainPage(410, 'What this link was for has since been restarted, or is gone.');
const TROUBLE = plainPage(503, 'lastcall could not answer. Open the link again, or use the command in the message.');

interface Host {
  links: LinkSettings | undefined;
  secrets: Secrets;
  log: Log;
  deadline: Deadline;
  /** Called only for a valid link, so that a stranger's request reaches neither the store nor a provider. */
  open: (
    options: { readOnly: boolean },
    work: (context: CommandContext) => Promise<PageResponse>,
  ) => Promise<PageResponse>;
}

/** Never rejects, and logs nothing of the request. */
export async function visit(request: unknown, { links, secrets, log, deadline, open }: Host): Promise<PageResponse> {
  const { method, path, body } = visitSchema.safeParse(request).data ?? {};
  if (!links || !path || (method !== 'GET' && method !== 'HEAD' && method !== 'POST')) return NO_LINK;
  try {
    const link = (await linkKey(links, secrets, deadline.atMost(SECRET_TIME))).read(path, deadline.clock.now());
    if (!link) return NO_LINK;
    const choice = method === 'POST' ? new URLSearchParams(body).get('do') : null;
    return await open({ readOnly: choice === null }, (context) =>
      answer({ ...context, deadline: context.deadline.atMost(LONGEST_VISIT) }, link, choice),
    );
  } catch (error) {
    log.error(`a link was not answered: ${messageOf(error)}`);
    return TROUBLE;
  }
}

async function answer(context: CommandContext, link: Link, choice: string | null): Promise<PageResponse> {
  let shown = await viewAndOffers(context, link);
  if (!shown) return OUTLIVED;
  let outcome: Outcome | undefined;
  if (choice !== null) {
    const offer = shown.offers.find((each) => each.choice === choice);
    outcome = offer ? outcomeOf(await offer.run(), offer.done) : NOT_OFFERED;
    shown = await viewAndOffers(context, link);
    if (!shown) return plainPage(outcome.failed ? 409 : 200, outcome.text);
  }
  return linkPage(shown.view, shown.offers, context.deadline.clock.now(), outcome);
}

const NOT_OFFERED = {
  text: 'Nothing was changed: that has been done already, or is no longer possible.',
  failed: true,
};

function outcomeOf({ errors = [] }: Answer, done: string): Outcome {
  return errors.length > 0 ? { text: errors.map(({ message }) => message).join(' '), failed: true } : { text: done };
}

interface Offer extends Button {
  run: () => Promise<Answer>;
  done: string;
}

/** From the store alone: opening a link looks at no target. */
async function viewAndOffers(context: CommandContext, link: Link) {
  const { items } = await (await context.installation.store()).items([link.id], context.deadline);
  const [heartbeat] = heartbeatsAmong(items);
  if (!heartbeat || !isLifeTold(heartbeat, link)) return undefined;
  const [whole] = await viewsOf(context, items);
  if (!whole) return undefined;
  // The programs have a list of their own.
  const view = { ...whole, reasons: whole.reasons.filter((reason) => reason !== heartbeat.workReason) };
  if (isEnded(heartbeat)) return { view, offers: await wakeOffers(context, heartbeat) };
  return {
    view,
    offers: link.state ? [...keepOffers(context, link, view), ...endOffers(context, link, heartbeat, view)] : [],
  };
}

async function wakeOffers(context: CommandContext, heartbeat: Heartbeat): Promise<Offer[]> {
  if (stoppedAt(heartbeat) === undefined) return [];
  const { scopes } = await context.installation.engine();
  if (!scopes.find(({ name }) => name === heartbeat.scope)?.provider.start) return [];
  const { id, group } = heartbeat.target;
  const hint = group && !group.pool ? `with the rest of ${group.label ?? group.name}` : 'It bills again from then.';
  const run = () => wakeCommand(context, { target: id, timeout: WAKE_PATIENCE, by });
  return [{ choice: 'wake', label: 'Wake', hint, run, done: 'It has been started, and needs a few minutes to boot.' }];
}

function keepOffers(context: CommandContext, { id, from }: Link, { heldUntil, step }: TargetView): Offer[] {
  const now = context.deadline.clock.now();
  const done =
    step === 'acting'
      ? 'Kept, but a call that has been made cannot be taken back.'
      : 'Kept. You will be warned again before any action.';
  const offer = (choice: string, until: Instant, label: string): Offer[] => {
    if (until <= (heldUntil ? Date.parse(heldUntil) : now)) return [];
    const run = () => holdUntil(context, { target: id, by }, () => until);
    return [{ choice, label, hint: `until ${utc(until)}`, run, done }];
  };
  // The ends are fixed, so a late visitor is told what is left of them.
  const keepFor = (until: Instant) => {
    const hours = Math.round((until - now) / HOUR);
    return `Keep for ${hours > 0 ? counted(hours, 'hour') : counted(Math.ceil((until - now) / MINUTE), 'minute')}`;
  };
  const [soon, tomorrow] = [from + 4 * HOUR, from + DAY];
  return [
    ...offer('keep', soon, keepFor(soon)),
    ...offer('tomorrow', tomorrow, Math.abs(now - from) < 4 * HOUR ? 'Keep until tomorrow' : keepFor(tomorrow)),
  ];
}

const END_NOW: Record<Action, string> = { stop: 'Stop now', terminate: 'Terminate now', delete: 'Delete now' };

function endOffers(context: CommandContext, link: Link, heartbeat: Heartbeat, view: TargetView): Offer[] {
  const action = link.state?.action;
  if (!action || view.heldUntil || view.step === 'acting' || changeSince(link, heartbeat)) return [];
  const { target } = heartbeat;
  const ability = target.abilities[action === 'stop' ? 'stop' : 'terminate'];
  const loses = [
    view.work?.length ? 'Its programs are ended.' : 'It is looked at once more first.',
    action !== 'stop' && 'This cannot be undone.',
    'wipesLocalDisks' in ability && ability.wipesLocalDisks && 'Its local disks are wiped.',
  ];
  const request = { target: target.id, action: action === 'delete' ? undefined : action, force: false, told: link, by };
  const run = () => reapCommand(context, request);
  const hint = loses.filter(Boolean).join(' ');
  return [{ choice: 'end', label: END_NOW[action], hint, ends: true, run, done: `The ${action} has been ordered.` }];
}

/** Opens a link for no target. Only a page that has the same secret and address knows it for a link. */
export async function linkFindings({ installation, deadline }: CommandContext): Promise<Finding[]> {
  const { links, alerts, stack } = installation.config;
  if (!links) return [];
  const found = (state: Finding['state'], message: string, fix?: string) => [{ check: 'links', state, message, fix }];
  const trial = deadline.atMost(TRIAL_TIME);
  const now = deadline.clock.now();
  const address = pageAddress(links);
  let url: string;
  try {
    const key = await linkKey(links, installation.secrets, trial);
    url = key.urlOf({ id: 'doctor', life: '', seenAt: now, from: now, expiresAt: now + MINUTE });
  } catch (error) {
    return found('failed', `alerts go out without links: ${messageOf(error)}`, 'Correct links.secret.');
  }
  const response = await fetch(url, { method: 'HEAD', redirect: 'manual', signal: trial.signal }).catch(
    () => undefined,
  );
  if (!response) {
    const fix = stack ? 'From a VPC, this check needs NAT.' : 'Keep "lastcall sweep --watch" running.';
    return found('warning', `nothing answers at ${address}`, `${fix} Check links.url, if it is set.`);
  }
  if (response.status !== OUTLIVED.statusCode) {
    const fix = 'Make links.url lead to this lastcall, and read its log.';
    return found('failed', `${address} answered a valid link with HTTP ${response.status}`, fix);
  }
  if (!(alerts.webhook ?? alerts.topic ?? alerts.bus ?? alerts.owners ?? alerts.teams)) {
    return found('warning', 'nobody gets a link, since the log never shows one', 'Set alerts.webhook or alerts.topic.');
  }
  const { protocol, hostname } = new URL(address);
  const fix = 'Put an HTTPS proxy in front of links.listen, and name it in links.url.';
  if (isLoopback(hostname)) return found('warning', `links lead to ${address}, which only this machine can open`, fix);
  if (protocol === 'http:') return found('warning', `links travel unencrypted, to ${address}`, fix);
  return found('ok', `${address} accepts a signed link`);
}
