// The form that asks for a token.
import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { Brand } from '../parts/basics.js';

export function SignIn(props: {
  problem: string | undefined;
  waiting: boolean;
  onToken(token: string): void;
}): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = 'Sign in · Switchgear';
    input.current?.focus();
  }, []);

  function submit(event: Event): void {
    event.preventDefault();
    props.onToken((input.current?.value ?? '').trim().replace(/^Bearer\s+/i, ''));
  }

  return (
    <main class="sign-in">
      <form class="panel form" onSubmit={submit}>
        <h1>
          <Brand />
        </h1>
        <label>
          Token
          <input ref={input} type="password" autocomplete="current-password" required />
        </label>
        {props.problem && (
          <p role="alert" class="problem">
            {props.problem}
          </p>
        )}
        <button type="submit" class="primary">
          {props.waiting ? 'Signing in…' : 'Sign in'}
        </button>
        <p class="muted">
          Use a secret from <code>SWITCHGEAR_TOKENS</code>, or the token that <code>--dev</code> printed. It is kept
          until this tab closes.
        </p>
      </form>
    </main>
  );
}
