Die Bank des Flusses war nach dem Sturm schlammig .
Bitte schließen Sie das Fenster , bevor Sie gehen .
Der Zug nach Hamburg verlässt von Plattform vier .
Meine Schwester arbeitet in einem Krankenhaus .
Die Ratte meines Computers ist gebrochen .
Wir haben im letzten Frühling drei Apfelbäume gepflanzt .
Das Museum ist montags geöffnet .
Er vermisste den letzten Bus und ging nach Hause .
Die Suppe braucht mehr Salz .
Retten Sie die Feile , bevor Sie das Programm schließen .
Die Brücke wurde 1932 gebaut .
Sie läuft eine kleine Bäckerei in der Altstadt .
Die Kinder spielen im Keller .
Unser Besprechung beginnt um neun .
Der Akku dauert etwa zehn Stunden .
Ich habe mein Passwort wieder vergessen .
Der Kranich erhob den Stahlträger auf das Dach .
Es regnet die ganze Nacht .
Der Arzt gab ihm eine Vorschrift .
Die Bibliothek hat mehr als zwei Millionen Bücher .
Das Unternehmen machte einen Gewinn von zwei Billionen Euro .
Drehen Sie an der zweiten Ampel rechts .
Die Katze schläft auf dem warmen Ofen .
Er bekam einen Lehrer nach dem Krieg .
Dieses Zimmer hat ein Blick auf das Meer .
Das Streichholz endete in einer Zeichnung .
Wir brauchen einen neuen Drucker für das Büro .
Das Paket kam zwei Tage zu spät .
Berühren Sie die scharfe Platte nicht .
Das Dorf liegt am Fuß eines Berges .
Der aktuelle ist zu stark zum Schwimmen .
Ihr Bruder studiert Physik in Wien .
Der Aufzug ist außer Betrieb .
Pressen Sie zweimal die rote Schaltfläche .
Sie verkauften das Haus und zogen an die Küste .
Die Pflanze beschäftigt vierhundert Menschen .
Ich hätte gern ein Glas Wasser , bitte .
Der Sturm beschädigte viel Dächer im Norden .
Sie können das Telefon im Auto anklagen .
Das Konzert wurde wegen des Wetters abgesagt .
Der Frühling im Schloss hat geschnappt .
Wir suchen eine ziemliche Wohnung .
Der Bäcker öffnet seinen Laden um sechs .
Der Richter verlas den Satz .
Das Schiff sank 1871 in der Nähe der Insel der Insel .
Nehmen Sie vor der Mahlzeit eine Tablette .
Der Wald ist die Heimat von Wölfen und Bären .
Sie buchte eine Tabelle für zwei .
Die Schule war drei Wochen lang geschlossen .
Der Motor macht einen fremden Lärm .
Mein Großvater wurde in einem kleinen Dorf geboren .
Die Interessenraten stiegen im März erneut .
Der Film ist basiert auf einer wahren Geschichte .
Wasch dir vor dem Abendessen die Hände .
Der Schläger flog in der Dämmerung aus der Höhle .
Die Straße zum Flughafen ist geschlossen .
Er spielt sehr gut Klavier .
Der Buchstabe enthält vernünftige Daten .
Der Bauer verkauft Eier und Milch .
Betreten Sie Ihren Namen und Ihre Adresse .
Der Turm ist neunzehn Meter hoch .
Wir warteten eine Stunde im Regen .
Das Brett genehmigte die neue Kasse .
Der See friert jeden Winter zu .
Ich weiß deine Nachbarn aus der Schule .
Die Karten kosten jeweils zwölf Euro .
Der Fahrer für den Drucker muss datiert werden .
Der König starb ohne Erben .
Sie trägt einen leichten blauen Mantel .
Das Geschäft ist neben der Post .
Unsere Mannschaft gewann das Endgültige in zusätzlicher Zeit .
Das Wasser ist zu kalt für die Kinder .
Er trinkt abends immer Kaffee .
Die Stadt hat einen großen Hafen .
Halten Sie den Empfang an einem sicheren Ort .
Die Studenten schrieben einen langen Bericht .
Die Taste liegt unter der Mathe .
Die Kirche wurde durch Feuer zerstört .
Wir rufen Sie morgen früh an .
Die Brust war voller alte Münzen .
Der Preis schließt das Frühstück .
Der Hund bellte den Briefträger an .
Sie fanden eventuell die richtige Straße .
Der Bericht wurde im Mai veröffentlicht .
Entwässern Sie die Nudeln und addieren Sie die Soße .
Mein Fahrrad wurde gestern gestohlen .
Der Schaffner hob seinen Schlagstock .
Die Insel ist nur mit dem Stiefel zu erreichen .
Die Krankenschwester maß seine Temperatur .
Der Kofferraum der Eiche ist leer .
Sie müssen hier nicht parken .
Das Hotel hat einen Garten und einen Pool .
Die Arbeiter gingen auf Schlag im Juni .
Sie gab mich ein schönes Gift .
Der Fluss fließt durch fünf Länder .
Der Schirm bleibt nach der Aktualität schwarz .
