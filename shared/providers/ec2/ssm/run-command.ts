// The way into an instance through Systems Manager's Run Command.
import { setImmediate } from 'node:timers/promises';
import * as sdk from '@aws-sdk/client-ssm';
import { excerpt } from '../../../machines/probe/blocks.ts';
import type { WayIn } from '../../../machines/probe/way-in.ts';
import type { Deadline } from '../../../model/deadline.ts';
import { formatDuration, systemClock } from '../../../model/time.ts';
import { awsErrorCode, unless } from '../../../transport/aws.ts';
import { noTimeLeft, SshFailure, unseen } from '../../../transport/ssh/failure.ts';
import type { SshResult } from '../../../transport/ssh/port.ts';
import type { ScopeSettings } from '../../definition.ts';
import type { VmRef } from '../../vm/cloud.ts';
import { Account, explain } from '../account.ts';
import { documentArn } from '../permissions.ts';
import { type Ec2Config, roleAccountOf } from '../schema.ts';
import { documentFor, parametersFor } from './document.ts';
import { MOST_OUTPUT_CHARACTERS, openEnvelope, PUBLIC_KEY } from './envelope.ts';
import { IDS_A_CALL, outlasting, PAUSE, SystemsManager } from './service.ts';

/** The least that AWS takes. */
const DELIVERY_SECONDS = 30;
const UNDER_WAY = ['Pending', 'InProgress', 'Delayed'];
/** One instance can fail a call for all in this way. */
const OF_ONE_INSTANCE = /^(InvalidInstanceId|AccessDenied)/;

const codeOf = (error: unknown) => awsErrorCode(error) ?? '';

/** It makes a machine `hung` only beside an impaired status check. */
const silent = (message: string) => new SshFailure({ kind: 'silent', message });

/** In lastcall's own account, with its own credentials, and shared with that of the scope's role. A stack may not do this. */
export async function createDocument(config: Ec2Config, scope: ScopeSettings, region: string, deadline: Deadline) {
  const { name: Name, content: Content } = documentFor(scope);
  const own = new SystemsManager({});
  try {
    const create = new sdk.CreateDocumentCommand({ Name, Content, DocumentType: 'Command' });
    await own.call('CreateDocument', region, deadline, create).catch(unless('DocumentAlreadyExists'));
    const other = roleAccountOf(config);
    if (other === undefined || (await new Account(config).isHome(region, deadline))) return;
    const share = new sdk.ModifyDocumentPermissionCommand({ Name, PermissionType: 'Share', AccountIdsToAdd: [other] });
    await outlasting(/^InvalidDocument$/, deadline, () =>
      own.call('ModifyDocumentPermission', region, deadline, share),
    );
  } catch (error) {
    const fix = 'A stack needs "lastcall deploy", or the commands that "lastcall package" prints.';
    throw unseen(
      'no SSM document',
      `the SSM document ${Name} could not be made in ${region}: ${explain(error)} ${fix}`,
    );
  } finally {
    own.close();
  }
}

interface Batch {
  region: string;
  ids: string[];
  parameters: Record<string, string[]>;
  deadline: Deadline;
}

export class RunCommand {
  readonly #config: Ec2Config;
  readonly #scope: ScopeSettings;
  readonly #account: Account;
  readonly #document: string;
  readonly #ssm: SystemsManager;
  readonly #gathering = new Map<string, { ids: string[]; sent: Promise<(id: string) => Promise<string>> }>();

  constructor(config: Ec2Config, scope: ScopeSettings, account: Account) {
    this.#config = config;
    this.#scope = scope;
    this.#account = account;
    this.#ssm = new SystemsManager(config);
    this.#document = documentFor(scope).name;
  }

  /** Sending has a timeout of its own, as pushing a key has: time that goes to AWS is not the instance's silence. */
  wayIn(vm: VmRef, user: string): WayIn {
    return async (script, deadline) => {
      const { timeout } = script;
      try {
        const parameters = parametersFor(
          script,
          user,
          PUBLIC_KEY,
          systemClock.now() + deadline.atMost(2 * timeout).remaining,
        );
        const command = await this.#join(vm, parameters, deadline.atMost(timeout));
        const hasItsTime = deadline.remaining >= timeout;
        const result = await this.#await(vm, command, deadline.atMost(timeout));
        if (result) return result;
        if (!hasItsTime) throw noTimeLeft('waiting for Run Command');
        throw silent(`its SSM agent gave no answer within ${formatDuration(timeout)}; check it, or raise ssh.timeout`);
      } catch (error) {
        const { failure } =
          error instanceof SshFailure ? error : unseen(`Run Command failed: ${codeOf(error)}`, explain(error));
        return { stdout: '', stderr: '', started: false, failure };
      }
    };
  }

  close(): void {
    this.#ssm.close();
  }

  /** Those that ask for the same at the same moment share one command, whose id they get. */
  async #join({ region, id }: VmRef, parameters: Batch['parameters'], deadline: Deadline): Promise<string> {
    const key = JSON.stringify([region, parameters]);
    let batch = this.#gathering.get(key);
    if (!batch || batch.ids.length === IDS_A_CALL) {
      const ids: string[] = [];
      const sent = setImmediate().then(() => {
        this.#gathering.delete(key);
        return this.#sendToOnline({ region, ids, parameters, deadline });
      });
      this.#gathering.set(key, (batch = { ids, sent }));
    }
    if (!batch.ids.includes(id)) batch.ids.push(id);
    return (await batch.sent)(id);
  }

  async #sendToOnline(batch: Batch): Promise<(id: string) => Promise<string>> {
    const agents = await this.#ssm.agents(batch.region, batch.ids, batch.deadline);
    const ids = batch.ids.filter((id) => agents.get(id));
    let toAll: Promise<string> | undefined;
    return async (id) => {
      if (!agents.has(id)) {
        const fix = 'give it the SSM agent, a way to AWS, and a role with AmazonSSMManagedInstanceCore';
        throw unseen('no SSM agent', `Systems Manager does not know it as a Linux instance; ${fix}`);
      }
      if (!ids.includes(id)) throw silent('its SSM agent is offline');
      return (toAll ??= this.#send({ ...batch, ids })).catch((error: unknown) => {
        if (ids.length === 1 || !OF_ONE_INSTANCE.test(codeOf(error))) throw error;
        return this.#send({ ...batch, ids: [id] });
      });
    };
  }

  async #send({ region, ids, parameters, deadline }: Batch): Promise<string> {
    const isShared = this.#config.roleArn !== undefined;
    const command = new sdk.SendCommandCommand({
      DocumentName: isShared
        ? documentArn(region, await this.#account.homeId(region, deadline), this.#document)
        : this.#document,
      InstanceIds: ids,
      Parameters: parameters,
      TimeoutSeconds: DELIVERY_SECONDS,
      // Otherwise the first failure cancels the rest.
      MaxErrors: '100%',
    });
    const send = () => this.#ssm.call('SendCommand', region, deadline, command);
    const { Command } = await send().catch(async (error: unknown) => {
      if (codeOf(error) !== 'InvalidDocument') throw error;
      await createDocument(this.#config, this.#scope, region, deadline);
      return outlasting(/^InvalidDocument$/, deadline, send);
    });
    return Command?.CommandId ?? '';
  }

  /** Absent if AWS said to the last that it was under way. */
  async #await({ region, id }: VmRef, CommandId: string, deadline: Deadline): Promise<SshResult | undefined> {
    const command = new sdk.GetCommandInvocationCommand({ CommandId, InstanceId: id });
    const read = () => this.#ssm.call('GetCommandInvocation', region, deadline, command);
    for (let pause = PAUSE; ; pause *= 1.25) {
      // The last read is left time to be answered.
      const isLast = deadline.remaining <= pause + PAUSE;
      await deadline.sleep(isLast ? Math.max(0, deadline.remaining - PAUSE) : pause);
      const invocation = await outlasting(/^InvocationDoesNotExist$/, deadline, read);
      if (!UNDER_WAY.includes(invocation.Status ?? '')) return resultOf(invocation);
      if (isLast || deadline.remaining < PAUSE / 2) return undefined;
    }
  }
}

function resultOf(invocation: sdk.GetCommandInvocationResult): SshResult {
  const { StatusDetails: status = '', StandardOutputContent: output = '', StandardErrorContent = '' } = invocation;
  const stdout = openEnvelope(output);
  if (stdout === undefined) {
    const message = `Run Command ended as ${excerpt(status)}, with no answer: ${excerpt(StandardErrorContent) || 'check its SSM agent'}`;
    throw /^(Undeliverable|Delivery)/.test(status) ? silent(message) : unseen('the SSM document did not run', message);
  }
  const result = { stdout, stderr: '', started: true };
  if (output.length < MOST_OUTPUT_CHARACTERS) return result;
  const message = 'it has more processes than fit into the output of Run Command; probe it over ssh';
  return { ...result, failure: { kind: 'unseen', cause: 'cut-off output', message } };
}
