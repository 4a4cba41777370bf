"""The job manager: validate, plan, submit and resume. It knows no one study."""
