"""NLW-SCNG band by band, the step that Yu and Xin's conclusion proposes: their recurrence in each frequency bin."""
